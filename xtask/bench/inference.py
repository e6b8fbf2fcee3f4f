"""Times reknit's output beside another converter's: `inference.py REKNIT FOLDER...`.

Each folder holds `model.mlir`, `inputs.npz` and the other converter's `reference.tflite`. Both
files run in turns in LiteRT, on one thread and with XNNPACK. A ratio below 1 means that reknit's
is faster. The exit status is 1 if a ratio of medians is above `--max-ratio`.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

WARM_UP = 3
MIN_ROUNDS = 20


def load(model: Path, inputs: Path) -> Interpreter:
    interpreter = Interpreter(model_content=model.read_bytes(), num_threads=1)
    interpreter.allocate_tensors()
    with np.load(inputs) as arrays:
        for at, detail in enumerate(interpreter.get_input_details()):
            interpreter.set_tensor(detail["index"], arrays[f"input_{at}"].astype(detail["dtype"]))
    for _ in range(WARM_UP):
        interpreter.invoke()
    return interpreter


def partitions(interpreter: Interpreter) -> int:
    """The pieces that XNNPACK runs. An op that it does not take splits one in two."""
    return sum(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())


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


def measure(reknit: Path, folder: Path, seconds: float) -> float:
    """Prints a row of the table, and gives the ratio of the medians."""
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch, "model.tflite")
        command = [reknit.resolve(), Path("build"), folder / "model.mlir", Path("-o"), built]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{folder}: {done.stderr.strip()}")
        pair = [load(it, folder / "inputs.npz") for it in (built, folder / "reference.tflite")]
    ours, theirs = race(pair, seconds)
    medians = statistics.median(ours), statistics.median(theirs)
    ratio = medians[0] / medians[1]
    print(
        f"| {folder.name} | {medians[0] * 1e3:.2f} | {medians[1] * 1e3:.2f} | {ratio:.2f}"
        f" | {min(ours) / min(theirs):.2f} | {partitions(pair[0])} to {partitions(pair[1])} |",
        flush=True,
    )
    return ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reknit", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=5, help="for each model")
    parser.add_argument("--max-ratio", type=float, default=float("inf"))
    options = parser.parse_args()
    print("| Model | reknit, ms | Reference, ms | Medians | Minima | XNNPACK partitions |")
    print("| --- | --- | --- | --- | --- | --- |")
    ratios = [measure(options.reknit, it, options.seconds) for it in options.folders]
    return int(max(ratios) > options.max_ratio)


if __name__ == "__main__":
    sys.exit(main())
