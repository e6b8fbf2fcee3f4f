"""Checks that ten times the model costs at most 15 times as much: `scale.py REKNIT`."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from processes import timed

MAX_RATIO = 15
TYPES = "!t = tensor<4x8xf32>\n!u = tensor<8x4xf32>\n!w = tensor<8x8xf32>\n"
RANDOM = np.random.default_rng(0)


def weight(count: int) -> str:
    return f'stablehlo.constant dense<"0x{RANDOM.random(count, np.float32).data.hex()}">'


def layer(at: int) -> str:
    """Ten ops from `%at` to the next, which several passes have work on."""
    return f"""
  %w{at} = {weight(64)} : !w
  %b{at} = {weight(8)} : tensor<8xf32>
  %z{at} = stablehlo.constant dense<0.0> : !t
  %d{at} = stablehlo.dot_general %{at}, %w{at}, contracting_dims = [1] x [0] : (!t, !w) -> !t
  %c{at} = stablehlo.broadcast_in_dim %b{at}, dims = [1] : (tensor<8xf32>) -> !t
  %a{at} = stablehlo.add %d{at}, %c{at} : !t
  %r{at} = stablehlo.maximum %a{at}, %z{at} : !t
  %t{at} = stablehlo.transpose %r{at}, dims = [1, 0] : (!t) -> !u
  %h{at} = stablehlo.tanh %t{at} : !u
  %{at + 1} = stablehlo.transpose %h{at}, dims = [1, 0] : (!u) -> !t"""


def function(header: str, lines: list[str]) -> str:
    return f"func.func {header}(%0: !t) -> !t {{{''.join(lines)}\n  return %{len(lines)} : !t\n}}\n"


def ops(count: int) -> str:
    return function("@main", [layer(at) for at in range(count // 10)])


def functions(count: int) -> str:
    calls = [f"\n  %{at + 1} = call @f{at}(%{at}) : (!t) -> !t" for at in range(count)]
    callees = (function(f"private @f{at}", [layer(0)]) for at in range(count))
    return function("@main", calls) + "".join(callees)


def megabytes(count: int) -> str:
    ty = f"tensor<{count}x{1 << 17}xf32>"
    body = f"%w = {weight(count << 17)} : {ty}\n%0 = stablehlo.add %x, %w : {ty}"
    return f"func.func @main(%x: {ty}) -> {ty} {{\n{body}\nreturn %0 : {ty}\n}}"


def ratios(reknit: str, make: Callable[[int], str], count: int, model: Path) -> float:
    costs = []
    for size in (count, 10 * count):
        model.write_text(TYPES + make(size))
        costs.append(min(timed([reknit, "build", model]) for _ in range(3)))
    time, memory = (large / small for small, large in zip(*costs, strict=True))
    print(
        f"| {count:,} to {10 * count:,} {make.__name__} | {time:.1f}× ({costs[1][0]:.2f} s)"
        f" | {memory:.1f}× ({costs[1][1] / 1e6:.0f} MB) |"
    )
    return float(max(time, memory))


if __name__ == "__main__":
    print("| From | Time | Memory |\n| --- | --: | --: |")
    with tempfile.TemporaryDirectory() as scratch:
        cases = [(ops, 20_000), (functions, 2_000), (megabytes, 50)]
        worst = max(ratios(sys.argv[1], *it, Path(scratch, "model.mlir")) for it in cases)
    sys.exit(worst > MAX_RATIO)
