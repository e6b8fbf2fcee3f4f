"""Checks how costs grow with a model, and what an edit to a long one costs.

usage: scale.py REKNIT
"""

import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import graphs
import numpy as np
from processes import Command, Watch, timed
from tables import print_header, print_row

MAX_RATIO = 15
"""What ten times the model may cost."""
MAX_EDIT = 1 / 8
"""What a change to one line may cost, as a share of a cold build."""

Generator = Callable[[int], str]
WIDE = [graphs.users_of_a_transpose, graphs.slices_of_a_layer, graphs.layers_after_a_scale]


def write(make: Generator, count: int, model: Path) -> None:
    """Writes the model, with one value of its inputs and two samples beside it."""
    model.write_text(graphs.TYPES + make(count))
    names = [f"input_{at}" for at in range(count if make is graphs.inputs else 1)]
    for file, shape in [("inputs", (4, 8)), ("samples", (2, 4, 8))]:
        arrays = {name: graphs.RANDOM.random(shape, np.float32) for name in names}
        np.savez(model.with_name(file), allow_pickle=False, **arrays)


def commands(model: Path) -> dict[str, Command]:
    samples, inputs = model.with_name("samples.npz"), model.with_name("inputs.npz")
    return {
        "build": ["build", model],
        "build --io-type": ["build", model, "--io-type=int8", "--calibration", samples],
        "run": ["run", model, "--inputs", inputs, "-o", model.with_name("outputs.npz")],
        "verify": ["verify", model, "--inputs", inputs],
        "explain": ["explain", model],
    }


def growth(reknit: str, make: Generator, count: int, names: list[str], model: Path) -> float:
    """Prints the command whose cost grows most, and gives that ratio."""
    costs = []
    for size in (count, 10 * count):
        write(make, size, model)
        runs = (commands(model)[name] for name in names)
        costs.append([min(timed([reknit, *it]) for _ in range(2)) for it in runs])
    time, memory, (seconds, peak), name = max(
        (large[0] / small[0], large[1] / small[1], large, name)
        for small, large, name in zip(*costs, names, strict=True)
    )
    print_row(
        f"{count:,} to {10 * count:,} {make.__name__.replace('_', ' ')}",
        f"`{name}`",
        f"{time:.1f}× ({seconds:.2f} s)",
        f"{memory:.1f}× ({peak / 1e6:.0f} MB)",
    )
    return float(max(time, memory))


def edit(reknit: str, model: Path) -> float:
    """The time of a change to one line among 20,000 unlike ones, over that of a cold build."""
    text = graphs.TYPES + graphs.unlike_ops(20_000)
    model.write_text(text)
    cold = statistics.median(timed([reknit, "build", model])[0] for _ in range(5))
    with Watch(reknit, [model]) as watch:
        times = []
        for at in range(600, 1500, 100):
            text = text.replace(f"stablehlo.tanh %t{at} ", f"stablehlo.sine %t{at} ")
            times.append(watch.save(model, [text.encode()]))
    line = statistics.median(times)
    print(f"One line of 20,000: {line * 1e3:.0f} ms, {line / cold:.2f} of a cold build")
    return line / cold


def main(reknit: str, model: Path) -> bool:
    print_header("From", "Worst command", "Time", "Memory")
    long = [(graphs.ops, 20_000), (graphs.functions, 2_000), (graphs.megabytes, 50)]
    ratios = [growth(reknit, make, count, ["build"], model) for make, count in long]
    every = list(commands(model))
    ratios += [growth(reknit, make, 1_000, every, model) for make in [*WIDE, graphs.inputs]]
    return edit(reknit, model) <= MAX_EDIT and max(ratios) <= MAX_RATIO


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(sys.argv[1], Path(scratch, "model.mlir")))
