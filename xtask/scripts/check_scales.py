"""Holds the table of integer kernels to the runtimes: `check_scales.py REKNIT [all] [OP]`.

Each op in `fixtures/tflite/scales.txt` is given quantized types with unlike scales. The built-in
kernels and XNNPACK must compute what reknit writes for it as the evaluator computes the source.
LiteRT Micro may decline it, unless it is the target and there is no warning. With the repairs
turned off, each reason for a repair must be borne out by the runtime that it blames.

Each op is also built from floats with `--quantize`. Its error on each runtime must then be the one
that the build reports.

Every op gets some of the scales and modes, in turn, and with `all` each of them.
"""

import itertools
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from evaluator import Array, evaluate
from runtimes import DECLINES, MICRO, RUNTIMES, Built, build, run
from uses import function, read_uses

USES = Path(__file__).parents[2] / "fixtures/tflite/scales.txt"
REPAIRS = ["rescale-relu6", "widen-accumulator", "rescale-operands", "compute-in-floats"]
# Half the ranges of the first operand, of the others and of the result.
RANGES = {
    "unlike": (4.41, 1.523, 9.2),
    "alike": (4.41, 4.41, 4.41),
    "finer": (4.41, 2.837, 0.9),
    "far finer": (4.41, 2.837, 0.003),
    "far coarser": (0.05, 2.837, 370),
    "binary": (4, 2, 8),
    "vast": (1709, 1103, 2900),
    "tiny": (3.07e-4, 2.11e-4, 5e-4),
}
ZERO_POINTS = (-9, 20, -50)
FIXED_RESULTS = {
    "logistic": (1 / 256, -128),
    "softmax": (1 / 256, -128),
    "tanh": (1 / 128, 0),
    "l2_normalization": (1 / 128, 0),
    "log_softmax": (1 / 16, 127),
}
# A model without floats keeps an op in spite of these reasons.
BEARABLE = "too coarse|512 classes"
# These always get all scales, so that every reason is tried.
WITNESSES = {"exp", "tanh", "add"}
LEFT_OUT = {
    # An 8-bit layer of over 66,000 products is right only up to twice its result's range.
    ("fully_connected", "1x140000", "i8", "finer"),
    ("fully_connected", "1x140000", "i8", "far finer"),
    # The evaluator interpolates the source's table, and the floats that replace it are exact.
    ("gelu", "3x37", "i16", "far finer"),
}
POSITIVE_INPUTS = {"rsqrt", "sqrt"}
# The least and the greatest input of a model that is calibrated.
SAMPLE_RANGES = [(-3.0, 9.0), (20.0, 21.0), (-700.0, 300.0), (-2e-3, 1e-3)]
# How far a runtime may be from the evaluator, as a share of the output's range.
SLACK = 0.012

Judge = Callable[[list[list[Array]]], str]
"""Says what is wrong with the outputs of the calls, if anything is."""


@dataclass
class Case:
    label: str
    source: bytes
    calls: list[list[Array]]


def sizes(shape: str) -> list[int]:
    return [int(size) for size in shape.split("x")]


def constant(name: str, shape: str) -> Array:
    """Weights from -127 to 127."""
    if name == "peaks":
        return np.full(sizes(shape), 127)
    return np.random.default_rng(0).integers(-127, 128, sizes(shape))


def literal(array: Array) -> str:
    is_splat = array.min() == array.max()
    return str(array.flat[0].item() if is_splat else array.tolist()).replace(" ", "")


def grids(name: str, storage: str, regime: str) -> list[tuple[float, int]]:
    """The scales and the zero points of the first operand, of the others and of the result."""
    steps = 32768 if storage == "i16" else 128
    zero_points = ZERO_POINTS[:1] * 3 if regime == "alike" else ZERO_POINTS
    found = [(half / steps, zero) for half, zero in zip(RANGES[regime], zero_points, strict=True)]
    if name in FIXED_RESULTS and regime != "alike":
        found[2] = (1 / 32768, 0) if storage == "i16" else FIXED_RESULTS[name]
    offset = 128 if storage == "u8" else 0
    return [(scale, 0 if storage == "i16" else zero + offset) for scale, zero in found]


def quantized_source(use: list[str], storage: str, regime: str) -> bytes:
    name, operands, result, attributes = use
    first, other, last = grids(name, storage, regime)
    aliases = {"a": first, "b": other, "r": last}
    types = {key: f"{storage}:f32, {scale:e}:{zero}" for key, (scale, zero) in aliases.items()}
    activations, stored, typed = itertools.chain("a", itertools.repeat("b")), {}, []
    for operand in operands.split():
        role, _, shape = operand.rpartition("=")
        if role in ("filter", "peaks"):
            axis = 3 if name == "depthwise_conv_2d" else 0
            depth = np.prod(sizes(shape)) / sizes(shape)[axis]
            scales = np.linspace(1, 0.3, sizes(shape)[axis]) / 127
            scales /= depth if role == "peaks" else np.sqrt(depth)
            types["w"] = f"i8:f32:{axis}, {{{', '.join(f'{it:e}' for it in scales)}}}"
            stored[role] = f"dense<{literal(constant(role, shape))}> : tensor<{shape}xi8>"
            typed.append(f"{operand}x!w")
        elif role == "bias":
            sums = "i64" if storage == "i16" else "i32"
            types["s"] = f"{sums}:f32:0, {{{', '.join(f'{it * first[0]:e}' for it in scales)}}}"
            stored[role] = f"dense<{literal(9 * constant(role, shape))}> : tensor<{shape}x{sums}>"
            typed.append(f"{operand}x!s")
        elif re.fullmatch(r"[\dx.]+", operand):
            typed.append(f"{operand}x!{next(activations)}".removeprefix(".x"))
        else:
            typed.append(operand)
    result += "x!r" * bool(re.fullmatch(r"[\dx]+", result))
    attributes = f"qtype = tensor<{result}>" if name == "quantize" else attributes
    text = "".join(f"!{key} = !quant.uniform<{it}>\n" for key, it in types.items())
    text += function([name, " ".join(typed), result, attributes], "", stored)
    return text.encode()


def float_source(use: list[str]) -> bytes:
    def floats(operand: re.Match[str]) -> str:
        return f"{literal(np.round(constant(operand[1], operand[2]) / 128, 3))}={operand[2]}"

    name, operands, *rest = use
    operands = re.sub(r"(filter|peaks|bias)=(\S+)", floats, operands)
    return function([name, operands, *rest], "f32").encode()


def inputs_of(content: bytes, name: str, bounds: tuple[float, float]) -> list[list[Array]]:
    """Two calls with values all over their range (`bounds`, for floats), and one near its top."""
    random = np.random.default_rng(1)

    def values(details: dict[str, Any], start: float) -> Array:
        dtype, (scale, zero_point) = np.dtype(details["dtype"]), details["quantization"]
        if not scale and dtype.kind != "f":
            return np.array(
                random.integers(0, 2 if dtype.kind == "b" else 4, details["shape"]), dtype
            )
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if scale else bounds
        if name in POSITIVE_INPUTS:
            low = max(low, zero_point + (high - zero_point) / 8)
        array = np.array(low + (high - low) * random.uniform(start, 1, details["shape"]), dtype)
        if array.size > 1 and low < zero_point < high and not start:
            array.flat[0] = zero_point
        return array

    inputs = Interpreter(model_content=content).get_input_details()
    return [[values(details, start) for details in inputs] for start in (0, 0, 0.98)]


def expected_outputs(case: Case) -> list[Array]:
    outputs = [evaluate(case.source, inputs) for inputs in case.calls]
    assert not any(isinstance(it, str) for it in outputs), (case.label, outputs)
    return [np.asarray(it[0]) for it in outputs]


def distances(outputs: list[list[Array]], expected: list[Array]) -> list[float]:
    pairs = zip(outputs, expected, strict=True)
    return [np.abs(got[0].astype(float).ravel() - want.ravel()).max() for got, want in pairs]


def faults_on_runtimes(case: Case, built: Built, judge: Judge, target: str) -> Iterator[str]:
    """A build may warn that the target declines an op, or of one that must stay in integers."""
    warnings = [it for it in built.warnings if not it.startswith("quantization changes")]
    if misread := [it for it in warnings if " would misread " in it]:
        if b"!quant" not in case.source or not re.search(BEARABLE, misread[0]):
            yield f"{case.label}: {misread[0]}"
        return
    for runtime in RUNTIMES:
        if runtime == MICRO and warnings or runtime != MICRO and target == "micro":
            continue
        outputs = run(runtime, built.content, case.calls)
        if outputs == DECLINES and runtime == MICRO and target != "micro":
            continue
        if fault := outputs if isinstance(outputs, str) else judge(outputs):
            yield f"{case.label}, for {target}: {runtime} {fault}"


class Sweep:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        # For each reason for a repair, whether the runtime has been seen to need one.
        self.borne_out: dict[str, bool] = {}

    def check_quantized(self, use: list[str], storage: str, regime: str) -> Iterator[str]:
        source = quantized_source(use, storage, regime)
        built = build(source)
        self.counts["built" if built else "refused"] += 1
        if not built:
            return
        label = f"{use[0]} {use[1]} on {storage}, {regime}"
        case = Case(label, source, inputs_of(built.content, use[0], (0, 0)))
        expected = expected_outputs(case)
        limit = {"i16": 65536 * SLACK}.get(storage, 256 * SLACK)
        limit = {"bool": 0, "int32": 0, "float32": 1e-5}.get(expected[0].dtype.name, limit)

        def judge(outputs: list[list[Array]]) -> str:
            distance = max(distances(outputs, expected))
            return "" if distance <= limit else f"is off by {distance:g}"

        yield from faults_on_runtimes(case, built, judge, "cpu")
        if for_micro := build(source, "--target=micro"):
            yield from faults_on_runtimes(case, for_micro, judge, "micro")
        if built.summary["ops"] > 1 or built.warnings or "peaks" in use[1]:
            self.try_unrepaired(case, judge)

    def try_unrepaired(self, case: Case, judge: Judge) -> None:
        built = build(case.source, *(f"--disable-rule={rule}" for rule in REPAIRS))
        for warning in built.warnings if built else []:
            runtime, reason = re.split(" would misread `.*?`: ", warning)
            if built and runtime in RUNTIMES and not self.borne_out.get(reason):
                outputs = run(runtime, built.content, case.calls)
                self.borne_out[reason] = isinstance(outputs, str) or bool(judge(outputs))

    def check_calibrated(
        self, use: list[str], mode: str, bounds: tuple[float, float]
    ) -> Iterator[str]:
        source = float_source(use)
        floats = build(source)
        assert floats, use
        label = f"{use[0]} {use[1]} as {mode}, from {bounds[0]} to {bounds[1]}"
        case = Case(label, source, inputs_of(floats.content, use[0], bounds))
        expected = expected_outputs(case)
        if expected[0].dtype.kind != "f" or not np.all(np.abs(expected) < 1e30):
            return
        # As reknit measures it.
        ranges = [np.ptp(it) or np.abs(it).max() or 1 for it in expected]
        # A kernel may round to the next step, and steps are made for all samples, and for zero.
        slack = SLACK * np.ptp([0, np.min(expected), np.max(expected)])
        with tempfile.NamedTemporaryFile(suffix=".npz") as samples:
            columns = enumerate(zip(*case.calls, strict=True))
            stacked: dict[str, Any] = {f"input_{at}": np.stack(it) for at, it in columns}
            np.savez(samples.name, **stacked)
            flags = [f"--quantize={mode}", f"--calibration={samples.name}"]
            builds = {it: build(source, *flags, f"--target={it}") for it in ("cpu", "micro")}
        for target, built in builds.items():
            assert built, label
            self.counts["calibrated"] += 1
            reported = built.summary["quantization"]["error"]

            def judge(outputs: list[list[Array]], reported: float = reported) -> str:
                error = max((np.array(distances(outputs, expected)) - slack) / ranges)
                is_told = error <= 1.1 * reported + 1e-5
                return "" if is_told else f"has an error of {error:.3g}, not {reported:.3g}"

            yield from faults_on_runtimes(case, built, judge, target)

    def check(self, uses: list[list[str]], tries_all: bool) -> Iterator[str]:
        first, *others = RANGES
        regimes, ranges = itertools.cycle(others), itertools.cycle(SAMPLE_RANGES[1:])
        for use in uses:
            has_weights = "filter" in use[1] or "peaks" in use[1]
            for storage in ["i8", "i16"] if has_weights else ["i8", "i16", "u8"]:
                is_thorough = tries_all or use[0] in WITNESSES
                for regime in RANGES if is_thorough else [first, next(regimes)]:
                    if (use[0], use[1].split()[0], storage, regime) not in LEFT_OUT:
                        yield from self.check_quantized(use, storage, regime)
            modes = ["int8", "int16x8"] + ["weights", "dynamic", "int4"] * has_weights
            for mode in [] if use[0] == "quantize" else modes:
                for bounds in SAMPLE_RANGES if tries_all else [next(ranges)]:
                    yield from self.check_calibrated(use, mode, bounds)
        print(dict(self.counts), self.borne_out)


def main() -> None:
    names = set(sys.argv[2:]) - {"all"}
    sweep, uses = Sweep(), [use for use in read_uses(USES) if not names or use[0] in names]
    faults = 0
    for fault in sweep.check(uses, "all" in sys.argv[2:]):
        print(fault, flush=True)
        faults += 1
    needless = [reason for reason, is_needed in sweep.borne_out.items() if not is_needed]
    assert names or not needless, f"no runtime bears out {needless}"
    assert names or sweep.counts["built"] > 2 * sweep.counts["refused"], sweep.counts
    sys.exit(f"{faults} faults" if faults else None)


if __name__ == "__main__":
    main()
