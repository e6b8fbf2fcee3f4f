"""How exact and how fast quantized outputs are, beside `ai-edge-quantizer`'s.

usage: outputs.py REKNIT FOLDER...

Each folder has `model.mlir`, the stock converter's `reference.tflite`, `calibration.npz`, and
`inputs.npz`, which is not among those samples. Noise is the root mean square of the error, as a
share of the float output's deviation. `budget` is set against the peer's `int8`.
"""

import contextlib
import io
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import qtyping, quantizer, recipe
from inference import race
from tables import print_header, print_row

MODES = {
    "dynamic": "--quantize=dynamic",
    "int4": "--quantize=int4",
    "int8": "--quantize=int8",
    "budget": "--max-error=0.03",
}


def arrays(path: Path) -> list[np.ndarray]:
    with np.load(path) as file:
        return [file[f"input_{at}"] for at in range(len(file))]


def quantize_by_peer(folder: Path, mode: str, output: Path) -> None:
    tool, ranges = quantizer.Quantizer(str(folder / "reference.tflite")), None
    if mode in ("dynamic", "int4"):
        tool.load_quantization_recipe(recipe.dynamic_wi8_afp32())
    else:
        tool.load_quantization_recipe(recipe.static_wi8_ai8())
        floats = Interpreter(str(folder / "reference.tflite"))
        ports = floats.get_signature_runner().get_input_details()
        names = {it["index"]: name for name, it in ports.items()}
        order = [names[it["index"]] for it in floats.get_input_details()]
        rows = zip(*arrays(folder / "calibration.npz"), strict=True)
        samples = [dict(zip(order, row, strict=True)) for row in rows]
        ranges = tool.calibrate(dict.fromkeys(floats.get_signature_list(), samples))
    if mode == "int4":
        for op in ("FULLY_CONNECTED", "EMBEDDING_LOOKUP"):
            blocks = qtyping.QuantGranularity.BLOCKWISE_32
            tool.add_dynamic_config(".*", qtyping.TFLOperationName[op], 4, blocks, "OCTAV")
    tool.quantize(ranges).export_model(str(output), overwrite=True)


def run(model: Path, inputs: list[np.ndarray]) -> tuple[Interpreter, np.ndarray]:
    """The loaded model, and its first output as real numbers."""
    interpreter = Interpreter(model_content=model.read_bytes(), num_threads=1)
    interpreter.allocate_tensors()
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        scale, zero = detail["quantization"]
        stored = np.clip(np.round(value / scale) + zero, -128, 127) if scale else value
        interpreter.set_tensor(detail["index"], stored.astype(detail["dtype"]))
    interpreter.invoke()
    detail = interpreter.get_output_details()[0]
    output, (scale, zero) = interpreter.get_tensor(detail["index"]), detail["quantization"]
    return interpreter, (output.astype(float) - zero) * (scale or 1)


def compare(reknit: str, folder: Path, mode: str, scratch: Path) -> tuple[float, float, float]:
    """Prints a row. Gives the peer's noise over reknit's, and the two ratios of speed."""
    files = [scratch / "ours.tflite", scratch / "theirs.tflite", folder / "reference.tflite"]
    flags = [MODES[mode], f"--calibration={folder / 'calibration.npz'}", f"--output={files[0]}"]
    subprocess.run(
        [reknit, "build", folder / "model.mlir", *flags], check=True, capture_output=True
    )
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        quantize_by_peer(folder, mode, files[1])
    runs = [run(it, arrays(folder / "inputs.npz")) for it in files]
    exact = runs[2][1]
    ours, theirs = (np.sqrt(np.mean((it - exact) ** 2)) / exact.std() for _, it in runs[:2])
    time, of_peer, of_floats = map(min, race([it for it, _ in runs], 1.5))
    size = files[0].stat().st_size / files[2].stat().st_size
    speeds = of_peer / time, of_floats / time
    cells = f"{ours:.1%}", f"{theirs:.1%}", *(f"{it:.2f}×" for it in speeds), f"{size:.2f}"
    print_row(f"{folder.name}, `{mode}`", *cells)
    return theirs / ours, *speeds


def main() -> None:
    reknit, *folders = sys.argv[1:]
    speeds = "Speed over the peer's", "Speed over floats"
    print_header("Model", "Noise", "The peer's", *speeds, "Size over floats")
    with tempfile.TemporaryDirectory() as scratch:
        ratios = {
            mode: [compare(reknit, Path(it), mode, Path(scratch)) for it in folders]
            for mode in MODES
        }
    print()
    print_header("Geometric mean", "The peer's noise over reknit's", *speeds)
    for mode, rows in ratios.items():
        print_row(f"`{mode}`", *(f"{geometric_mean(it):.2f}×" for it in zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
