"""Times `build` and `watch` beside the stock converter: `speed.py REKNIT FOLDER...`.

The folders are those of `models.py`. Both outputs must give the same results, and each watched one
must be a cold build's, byte for byte. The stock converter's stays, as `reference.tflite`.
"""

import filecmp
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import edits
import numpy as np
from inference import load
from processes import Command, Watch, timed
from tables import print_header, print_row

ROUNDS = 5
COLUMNS = (
    "Cold",
    "A weight changes",
    "An op is added",
    "A line changes",
    "Names change",
    "A new checkpoint",
)


def io_seconds(source: Path, output: Path) -> float:
    """The time to read the input and write the output, and do nothing else."""
    data, chunk, draft = output.read_bytes(), bytearray(1 << 20), output.with_suffix(".draft")
    start = time.perf_counter()
    with source.open("rb", buffering=0) as file:
        while file.readinto(chunk):
            pass
    draft.write_bytes(data)
    seconds = time.perf_counter() - start
    draft.unlink()
    return seconds


def check_results(folder: Path, output: Path) -> None:
    ours, theirs = (
        it.get_tensor(it.get_output_details()[0]["index"])
        for it in (load(it, folder / "inputs.npz") for it in (output, folder / "reference.tflite"))
    )
    if not np.abs(ours - theirs).max() <= 1e-4 * np.ptp(theirs):
        sys.exit(f"{folder.name}: the two converters' outputs give different results")


def rebuild_seconds(
    reknit: str, arguments: Command, original: Path, saved: Path, edit: Callable[[int], list[bytes]]
) -> float:
    """Watches a copy of `original`, which is saved again after each turn of `edit`."""
    shutil.copy(original, saved)
    watched, cold = saved.with_name("watched.tflite"), saved.with_name("again.tflite")
    with Watch(reknit, [*arguments, "-o", watched]) as watch:
        seconds = median(watch.save(saved, edit(turn)) for turn in range(1, ROUNDS + 1))
    timed([reknit, "build", *arguments, "-o", cold])
    if not filecmp.cmp(watched, cold, shallow=False):
        sys.exit(f"{original}: `watch` and `build` disagree")
    return seconds


def measure(reknit: str, folder: Path, scratch: Path) -> list[float]:
    """Prints a row of the table, and gives its ratios."""
    model, weights, output = folder / "model.mlir", folder / "weights.safetensors", scratch / "out"
    command: Command = [Path(__file__).with_name("peer.py"), folder, folder / "reference.tflite"]
    peer = json.loads(subprocess.check_output([sys.executable, *command, "3"]))
    runs = [timed([reknit, "build", model, "-o", output]) for _ in range(ROUNDS)]
    check_results(folder, output)
    floor = median(io_seconds(model, output) for _ in range(ROUNDS))

    times = [median(it[0] for it in runs)]
    pieces, saved = edits.PAYLOAD.split(model.read_bytes()), scratch / "saved"
    for edit in (edits.change_weight, edits.add_op, edits.change_line, edits.rename):
        times.append(rebuild_seconds(reknit, [saved], model, saved, partial(edit, pieces)))
    train = partial(edits.train, weights.read_bytes())
    arguments: Command = [folder / "graph.mlir", "--weights", saved]
    times.append(rebuild_seconds(reknit, arguments, weights, saved, train))

    ratios = [peer["cold"] / times[0], *(peer["warm"] / it for it in times[1:])]
    export = json.loads((folder / "meta.json").read_text())["export_seconds"]
    with_export, memory = (export + peer["warm"]) / times[-1], runs[0][1] / peer["peak"]
    cells = [f"{ratio:.0f}× ({it * 1e3:.0f} ms)" for ratio, it in zip(ratios, times, strict=True)]
    cells += [f"{with_export:.0f}×", f"{memory:.2f} ({runs[0][1] / 1e6:.0f} MB)"]
    size = f"{model.stat().st_size / 1e6:.0f} MB"
    print_row(folder.name, size, f"{floor * 1e3:.0f} ms", *cells)
    return [*ratios, with_export, memory]


def main() -> None:
    print_header("Model", "Input", "I/O alone", *COLUMNS, "… against export too", "Memory")
    rows = []
    for folder in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(measure(sys.argv[1], Path(folder), Path(scratch)))
    *speeds, memory = map(geometric_mean, zip(*rows, strict=True))
    print_row("Geometric mean", "", "", *(f"{it:.0f}×" for it in speeds), f"{memory:.2f}")


if __name__ == "__main__":
    main()
