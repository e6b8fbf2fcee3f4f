"""Times each command on each format of some models: `commands.py REKNIT FOLDER...`.

The folders are those of `models.py`, with the stock converter's `reference.tflite`. Each time is
the least of a few whole processes.
"""

import sys
import tempfile
from pathlib import Path

from processes import Command, timed
from tables import print_header, print_row

ROUNDS = 2
FILES = ("model.pt2", "model.onnx", "model.mlir", "reference.tflite")
COLUMNS = ("build", "check", "explain", "explain --html", "diff", "run", "verify")


def commands(model: Path, scratch: Path) -> list[Command]:
    """In the order of `COLUMNS`."""
    inputs: Command = ["--inputs", model.with_name("inputs.npz")]
    return [
        ["build", model, "-o", scratch / "model.tflite"],
        ["check", model],
        ["explain", model],
        ["explain", model, "--html", scratch / "model.html"],
        ["diff", model, model],
        ["run", model, *inputs, "-o", scratch / "outputs.npz"],
        ["verify", model, *inputs],
    ]


def main() -> None:
    reknit, *folders = sys.argv[1:]
    print_header("Model", *(f"`{it}`" for it in COLUMNS))
    for model in (Path(folder, file) for folder in folders for file in FILES):
        with tempfile.TemporaryDirectory() as scratch:
            runs = ([reknit, *it] for it in commands(model, Path(scratch)))
            times = [min(timed(it)[0] for _ in range(ROUNDS)) for it in runs]
        print_row(f"{model.parent.name}, `{model.suffix}`", *(f"{it:.2f} s" for it in times))


if __name__ == "__main__":
    main()
