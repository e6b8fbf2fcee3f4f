"""Times cold builds of ONNX files beside onnx2tf: `onnx_files.py REKNIT ONNX2TF FILE...`.

Each tool runs as a process of its own, as users run it. The mean is over the files that onnx2tf
converts.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

from processes import Command, timed
from tables import print_header, print_row

ROUNDS = 5
PATIENCE = 600


def peer_seconds(onnx2tf: Path, model: Path) -> float | None:
    """None if it writes no model. It gets a copy, since it may change its input."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copy(model, scratch)
        start = time.perf_counter()
        try:
            command: Command = [onnx2tf.absolute(), "-i", copy, "-o", "out", "-n"]
            done = subprocess.run(command, cwd=scratch, capture_output=True, timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            return None
        seconds = time.perf_counter() - start
        return seconds if done.returncode == 0 and any(Path(scratch).glob("out/*.tflite")) else None


def main() -> None:
    reknit, onnx2tf, *models = map(Path, sys.argv[1:])
    print_header("Model", "Input", "reknit", "onnx2tf", "Ratio")
    ratios = []
    for model in models:
        with tempfile.TemporaryDirectory() as scratch:
            command: Command = [reknit, "build", model, "-o", Path(scratch, "out.tflite")]
            ours = median(timed(command)[0] for _ in range(ROUNDS))
        cells = [model.parent.name, f"{model.stat().st_size / 1e6:.1f} MB", f"{ours * 1e3:.0f} ms"]
        if (theirs := peer_seconds(onnx2tf, model)) is None:
            cells += ["fails", ""]
        else:
            ratios.append(theirs / ours)
            cells += [f"{theirs:.1f} s", f"{ratios[-1]:.0f}×"]
        print_row(*cells)
    print_row(f"Geometric mean of {len(ratios)}", "", "", "", f"{geometric_mean(ratios):.0f}×")


if __name__ == "__main__":
    main()
