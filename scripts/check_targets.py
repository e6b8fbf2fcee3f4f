"""Holds the warnings of `--target` to that target's own tools: `check_targets.py REKNIT TARGET`.

`micro` needs `tflite-micro`. Each op in `fixtures/tflite/*.txt` is built on each element type, and
must get a warning if LiteRT Micro then fails, or computes something else than LiteRT. Its nightly
builds differ, so a warning that this one does not bear out is only listed.

`gpu` needs TensorFlow, and takes `.tflite` or `.mlir` files too, instead of those ops. Whatever
its Analyzer refuses must get a warning. The Analyzer misses much, so it only counts the reverse.
"""

import contextlib
import io
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import numpy as np
from uses import FIXED_SCALES, MIXED_TYPES, function, read_uses

FIXTURES = Path(__file__).parents[1] / "fixtures/tflite"
QUANTIZED = [f"!quant.uniform<{it}:f32, 0.0078125>" for it in ("i8", "u8", "i16")]
ELEMENTS = ["f32", "i1", "i8", "i16", "i32", "i64", *QUANTIZED]
ARENA = 1 << 20


def build(source: bytes, target: str) -> tuple[bytes, list[str]] | None:
    """The output and its warnings, unless the source is refused."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.tflite")
        options = ["-o", str(output), "--target", target, "--message-format", "json"]
        command = [sys.argv[1], "build", "-", *options]
        done = subprocess.run(command, input=source, capture_output=True, check=False)
        assert done.returncode in (0, 1) and b"fault in reknit" not in done.stdout, source
        messages = [json.loads(line) for line in done.stdout.splitlines()]
        warnings = [it["message"] for it in messages if it.get("severity") == "warning"]
        return None if done.returncode else (output.read_bytes(), warnings)


def sources(elements: list[str]) -> Iterator[tuple[str, bytes]]:
    for use in (use for path in sorted(FIXTURES.glob("*.txt")) for use in read_uses(path)):
        is_mixed = use[0] in FIXED_SCALES | MIXED_TYPES | {"softmax", "tanh", "logistic"}
        for element in ["f32"] if is_mixed else elements:
            yield f"{use[0]} {use[1]} -> {use[2]} on {element}", function(use, element).encode()


def compare_with_litert(content: bytes) -> None:
    inputs, outputs = import_module("check_kernels").accepted_run(content)
    runtime = import_module("tflite_micro.python.tflite_micro.runtime")
    micro = runtime.Interpreter.from_bytes(content, arena_size=ARENA)
    for at, array in enumerate(inputs):
        micro.set_input(array, at)
    micro.invoke()
    for at, expected in enumerate(outputs):
        actual = micro.get_output(at).astype(float).ravel()
        steps = micro.get_output_details(at)["quantization_parameters"]["scales"].size
        assert np.allclose(actual, expected.ravel(), 1e-4, 1e-4 + steps, equal_nan=True)


def runs_on_micro(content: bytes) -> bool:
    """In a child, as its kernels abort on much."""
    child = os.fork()
    if child == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        try:
            compare_with_litert(content)
        except (AssertionError, RuntimeError, ValueError):
            os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0


def check_micro() -> Iterator[str]:
    for module in ("check_kernels", "tflite_micro.python.tflite_micro.runtime"):
        import_module(module)
    counts: Counter[str] = Counter()
    assumptions, integers = import_module("check_assumptions"), ["int8", "--io-type", "int8"]
    network = assumptions.MODELS / "jax_cnn"
    if not runs_on_micro(assumptions.build(network, "--target", "micro", "--quantize", *integers)):
        yield "a network that is all integers fails"
    for label, source in sources(ELEMENTS):
        if built := build(source, "micro"):
            content, warnings = built
            # A dynamic size is taken for one, without a word.
            runs = "dynamic sizes" not in str(warnings) and runs_on_micro(content)
            counts["run" if runs else "do not run"] += 1
            if runs and warnings:
                print(f"{label}: runs, but {warnings[0]}")
            elif not runs and not warnings:
                yield f"{label}: fails unwarned"
    print(dict(counts))


def refusals(content: bytes) -> list[str]:
    analyzer, report = import_module("tensorflow").lite.experimental.Analyzer, io.StringIO()
    with contextlib.redirect_stdout(report):
        analyzer.analyze(model_content=content, gpu_compatibility=True)
    found = re.findall(r"Op#\d+ (\w+).*\n.*GPU COMPATIBILITY WARNING: (.*)", report.getvalue())
    return sorted({f"{op}: {reason}" for op, reason in found})


def check_gpu() -> Iterator[str]:
    control = build(function(["where", "2x3", "?x2xi64", ""], "f32").encode(), "cpu")
    assert control and refusals(control[0]), "this Analyzer refuses nothing; try TensorFlow 2.14"
    files = ((path, Path(path).read_bytes()) for path in sys.argv[3:])
    counts: Counter[str] = Counter()
    for label, source in files if sys.argv[3:] else sources(["f32"]):
        if built := build(source, "gpu"):
            refused, warnings = refusals(built[0]), built[1]
            counts[f"warned of: {bool(warnings)}, refused by the Analyzer: {bool(refused)}"] += 1
            names = re.findall(r"`tfl\.(?:basic_)?(\w+)`", str(warnings))
            warned = {name.replace("_", "") for name in names}
            # One warning of dynamic sizes stands for all the ops that have them.
            for refusal in [] if "dynamic sizes" in str(warnings) else refused:
                if refusal.split(":")[0].replace("_", "").lower() not in warned:
                    yield f"{label}: no warning of {refusal}"
    print(dict(counts))


if __name__ == "__main__":
    sys.exit("\n".join({"gpu": check_gpu, "micro": check_micro}[sys.argv[2]]()) or None)
