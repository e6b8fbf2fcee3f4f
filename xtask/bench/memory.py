"""Measures the memory of a very large build, and of a long watch: `memory.py REKNIT FOLDER`.

The large model is generated, and needs 14 GB of disk. The watched one is the folder's.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import edits
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from processes import Watch, timed

WIDTH, LAYERS = 4096, 68
SAVES = 1000


def large_build(reknit: str, scratch: Path) -> None:
    """Dense layers as JAX writes them, so that every weight has to be transposed."""
    model, output, random = (
        scratch / "large.mlir",
        scratch / "large.tflite",
        np.random.default_rng(0),
    )
    row, matrix = f"tensor<1x{WIDTH}xf32>", f"tensor<{WIDTH}x{WIDTH}xf32>"
    x = expected = random.standard_normal((1, WIDTH), np.float32)
    noise = random.standard_normal(WIDTH * WIDTH + LAYERS, np.float32) / np.float32(WIDTH**0.5)
    with model.open("w") as file:
        file.write(f"func.func @main(%0: {row}) -> {row} {{\n")
        for at in range(LAYERS):
            weight = noise[at : at + WIDTH * WIDTH].reshape(WIDTH, WIDTH)
            expected = expected @ weight
            file.write(
                f'  %w{at} = stablehlo.constant dense<"0x{weight.data.hex()}"> : {matrix}\n'
                f"  %{at + 1} = stablehlo.dot_general %{at}, %w{at}, contracting_dims = [1] x [0]"
                f" : ({row}, {matrix}) -> {row}\n"
            )
        file.write(f"  return %{LAYERS} : {row}\n}}\n")
    seconds, peak = timed([reknit, "build", model, "-o", output])

    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(output), experimental_op_resolver_type=kernels)
    [actual] = interpreter.get_signature_runner()(input_0=x).values()
    error, size = np.abs(actual - expected).max() / np.ptp(expected), LAYERS * WIDTH * WIDTH * 4
    print(
        f"{size / 2**30:.2f} GiB of weights: built in {seconds:.1f} s, at a peak of"
        f" {peak / size:.2f} times their size; in the interpreter, the error is {error:.1e}"
    )
    if not error < 1e-4:
        sys.exit("the large model gives wrong results")


def long_watch(reknit: str, folder: Path, scratch: Path) -> None:
    saved = Path(shutil.copy(folder / "model.mlir", scratch))
    pieces = edits.PAYLOAD.split(saved.read_bytes())
    with Watch(reknit, [saved]) as watch:
        for turn in range(1, SAVES + 1):
            watch.save(saved, edits.add_op(edits.change_weight(pieces, turn), turn % 7))
            if turn in (SAVES // 10, SAVES // 2, SAVES):
                print(f"{folder.name} after {turn} saves: {watch.resident_bytes() / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        long_watch(sys.argv[1], Path(sys.argv[2]), Path(scratch))
        large_build(sys.argv[1], Path(scratch))
