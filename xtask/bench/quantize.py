"""Times quantization beside `ai-edge-quantizer`, which must be installed in this Python.

usage: quantize.py REKNIT FOLDER...

Each folder has a float `reference.tflite` and a `calibration.npz`. Both tools start from that file
and end by writing one. reknit's time is that of its process. The first ratio counts the
peer's start, and the second does not.
"""

import io
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import quantizer, recipe
from tables import print_header, print_row

ROUNDS = 3


def seconds(work: Callable[[int], object], before: Callable[[], None] = lambda: None) -> float:
    times = []
    for turn in range(ROUNDS):
        before()
        start = time.perf_counter()
        work(turn)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peer(model: Path, samples: Path | None, output: Path) -> None:
    tool = quantizer.Quantizer(str(model))
    tool.load_quantization_recipe(
        recipe.static_wi8_ai8() if samples else recipe.dynamic_wi8_afp32()
    )
    ranges = None
    if samples:
        [(key, signature)] = Interpreter(str(model)).get_signature_list().items()
        with np.load(samples) as file:
            inputs = [file[f"input_{at}"] for at in range(len(file))]
        data = [dict(zip(signature["inputs"], it, strict=True)) for it in zip(*inputs, strict=True)]
        ranges = tool.calibrate({key: data})
    with redirect_stdout(io.StringIO()):
        output.write_bytes(tool.quantize(ranges).quantized_model)


def recipe_edit(command: list[str | Path], scratch: Path) -> float:
    """From a saved recipe to the message that the new model is written."""
    explained = subprocess.check_output(
        [command[0], "explain", command[2], *command[5:], "--message-format=json"]
    )
    events = map(json.loads, explained.splitlines())
    errors = next(it for it in events if it["event"] == "explained")["layer_errors"]
    layers = [it["layer"] for it in errors if it["op"] in ("tfl.conv_2d", "tfl.fully_connected")]
    path = scratch / "recipe.toml"
    path.write_text("")
    watch = [command[0], "watch", *command[2:], "--recipe", path, "--message-format=json"]
    with subprocess.Popen(watch, stdout=subprocess.PIPE) as process:

        def wait_for(event: str) -> None:
            assert process.stdout
            events = map(json.loads, process.stdout)
            assert next(it for it in events if it["event"] == event).get("ok", True)

        def edit(turn: int) -> None:
            layer = layers[turn * len(layers) // ROUNDS]
            path.write_text(f"[[layers]]\nname = {json.dumps(layer)}\nprecision = 'float16'\n")
            wait_for("built")

        try:
            return seconds(edit, before=lambda: wait_for("measured"))
        finally:
            process.kill()


def measure(reknit: str, folder: Path, scratch: Path) -> None:
    model, samples = scratch / "float.tflite", folder / "calibration.npz"
    shutil.copy(folder / "reference.tflite", model)
    output = scratch / "out.tflite"
    build: list[str | Path] = [reknit, "build", model, "-o", output, "--quantize"]
    dynamic, static = [*build, "dynamic"], [*build, "int8", "--calibration", samples]

    def ours(command: list[str | Path]) -> float:
        return seconds(lambda _: subprocess.run(command, check=True, capture_output=True))

    peer_static = seconds(lambda _: peer(model, samples, output))
    pairs = [
        (ours(dynamic), seconds(lambda _: peer(model, None, output))),
        (ours(static), peer_static),
        (recipe_edit(static, scratch), peer_static),
    ]
    start = ours([sys.executable, "-c", "from ai_edge_quantizer import quantizer, recipe"])
    cells = (
        f"{(start + warm) / own:.1f}×, {warm / own:.1f}× ({own * 1e3:,.0f} ms)"
        for own, warm in pairs
    )
    print_row(folder.name, *cells)


def main() -> None:
    print_header("Model", "`dynamic`", "`int8`", "A recipe edit")
    for folder in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(sys.argv[1], Path(folder), Path(scratch))


if __name__ == "__main__":
    main()
