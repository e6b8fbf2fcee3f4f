"""Holds the table of what LiteRT Micro takes to Micro itself: `check_micro.py REKNIT`.

Each op in `fixtures/tflite/{kernels,common}.txt` is built for that target on each element type. It
must get a warning if Micro then fails, or computes something else than LiteRT. Micro's nightly
builds differ, so a warning that this one does not bear out is only listed.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import check_assumptions
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from check_kernels import QUANTIZED, SEEDS, seeded
from runtimes import BUILTIN, HAS_MICRO, MICRO, build, run
from uses import FIXED_SCALES, MIXED_TYPES, function, read_uses

FIXTURES = Path(__file__).parents[2] / "fixtures"
ELEMENTS = ["f32", "i1", "i8", "i16", "i32", "i64", *QUANTIZED]
# `check_scales.py` gives these their quantized types.
ONLY_FLOATS = (
    FIXED_SCALES | MIXED_TYPES | {"softmax", "tanh", "logistic", "conv_2d", "depthwise_conv_2d"}
)


def sources() -> Iterator[tuple[str, bytes]]:
    for name in ("kernels", "common"):
        for use in read_uses(FIXTURES / f"tflite/{name}.txt"):
            for element in ["f32"] if use[0] in ONLY_FLOATS else ELEMENTS:
                label = f"{use[0]} {use[1]} -> {use[2]} on {element}"
                yield label, function(use, element).encode()


def is_right_on_micro(content: bytes) -> bool:
    """On the first inputs that LiteRT accepts. A quantized result may be one step off."""
    model = Interpreter(model_content=content)
    for seed in range(SEEDS):
        calls = [[seeded(details, seed) for details in model.get_input_details()]]
        expected = run(BUILTIN, content, calls)
        if not isinstance(expected, str):
            break
    actual = run(MICRO, content, calls)
    if isinstance(actual, str) or isinstance(expected, str):
        return False
    for got, want, details in zip(actual[0], expected[0], model.get_output_details(), strict=True):
        distance = 1 if details["quantization"][0] else 1e-4
        if got.size != want.size:
            return False
        if not np.allclose(got.astype(float).ravel(), want.ravel(), 1e-4, distance, True):
            return False
    return True


def faults() -> Iterator[str]:
    flags = ["--target", "micro", "--quantize", "int8", "--io-type", "int8"]
    if not is_right_on_micro(check_assumptions.build(check_assumptions.MODELS / "jax_cnn", *flags)):
        yield "a network that is all integers fails"
    counts: Counter[str] = Counter()
    for label, source in sources():
        built = build(source, "--target=micro")
        # Micro takes a dynamic size for one, without a word.
        if not built or "dynamic sizes" in str(built.warnings):
            continue
        # An op that it lacks needs to be tried on one type only.
        if "it has no such op" in str(built.warnings) and not label.endswith("f32"):
            continue
        is_right = is_right_on_micro(built.content)
        counts["right" if is_right else "not right"] += 1
        if is_right and built.warnings:
            print(f"{label}: runs, but {built.warnings[0]}")
        elif not is_right and not built.warnings:
            yield f"{label}: fails unwarned"
    print(dict(counts))


if __name__ == "__main__" and HAS_MICRO:
    sys.exit("\n".join(faults()) or None)
