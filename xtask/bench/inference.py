"""Times reknit's output beside another converter's: `inference.py REKNIT FOLDER...`.

Each folder holds `model.mlir`, `inputs.npz` and the other converter's `reference.tflite`. Both
files run in turns in LiteRT, on one thread and with XNNPACK. The speed is a ratio of medians.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from processes import timed
from tables import print_header, print_row

WARM_UP = 3
MIN_ROUNDS = 20
SECONDS = 5


def load(model: Path, inputs: Path) -> Interpreter:
    interpreter = Interpreter(model_content=model.read_bytes(), num_threads=1)
    interpreter.allocate_tensors()
    with np.load(inputs) as arrays:
        for at, detail in enumerate(interpreter.get_input_details()):
            interpreter.set_tensor(detail["index"], arrays[f"input_{at}"].astype(detail["dtype"]))
    for _ in range(WARM_UP):
        interpreter.invoke()
    return interpreter


def count_ops(interpreter: Interpreter) -> int:
    return sum(op["op_name"] != "DELEGATE" for op in interpreter._get_ops_details())


def race(interpreters: list[Interpreter], seconds: float) -> list[list[float]]:
    """The processor time of each run. The order changes every round, so neither has the cache."""
    times: list[list[float]] = [[] for _ in interpreters]
    order = list(range(len(interpreters)))
    deadline = time.monotonic() + seconds
    while len(times[0]) < MIN_ROUNDS or time.monotonic() < deadline:
        for at in order:
            start = time.thread_time()
            interpreters[at].invoke()
            times[at].append(time.thread_time() - start)
        order.reverse()
    return times


def measure(reknit: str, folder: Path) -> float:
    """Prints a row of the table, and gives the speed of reknit's output over the other's."""
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch, "model.tflite")
        timed([reknit, "build", folder / "model.mlir", "-o", built])
        pair = [load(it, folder / "inputs.npz") for it in (built, folder / "reference.tflite")]
    ours, theirs = map(statistics.median, race(pair, SECONDS))
    ops = (f"{count_ops(it):,}" for it in pair)
    print_row(folder.name, *ops, f"{ours * 1e3:.1f} ms", f"{theirs / ours:.2f}×")
    return theirs / ours


if __name__ == "__main__":
    print_header("Model", "Ops", "The stock converter's", "An inference", "Speed")
    speeds = [measure(sys.argv[1], Path(it)) for it in sys.argv[2:]]
    print_row("Geometric mean", "", "", "", f"{statistics.geometric_mean(speeds):.2f}×")
