"""Generated models, each of a shape that could make some cost grow faster than the model."""

import numpy as np

TYPES = "!t = tensor<4x8xf32>\n!u = tensor<8x4xf32>\n!w = tensor<8x8xf32>\n"
DENSE = "stablehlo.dot_general {}, {}, contracting_dims = [1] x [0] : (!t, {}) -> {}"
RANDOM = np.random.default_rng(0)


def weight(count: int) -> str:
    return f'stablehlo.constant dense<"0x{RANDOM.random(count, np.float32).data.hex()}">'


def layer(at: int, floor: float = 0.0) -> str:
    """Ten ops from `%at` to the next, which several passes have work on."""
    return f"""
  %w{at} = {weight(64)} : !w
  %b{at} = {weight(8)} : tensor<8xf32>
  %z{at} = stablehlo.constant dense<{floor:e}> : !t
  %d{at} = {DENSE.format(f"%{at}", f"%w{at}", "!w", "!t")}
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


def unlike_ops(count: int) -> str:
    """No two layers are alike."""
    return function("@main", [layer(at, floor=-at / count) for at in range(count // 10)])


def functions(count: int) -> str:
    calls = [f"\n  %{at + 1} = call @f{at}(%{at}) : (!t) -> !t" for at in range(count)]
    callees = (function(f"private @f{at}", [layer(0)]) for at in range(count))
    return function("@main", calls) + "".join(callees)


def megabytes(count: int) -> str:
    ty = f"tensor<{count}x{1 << 17}xf32>"
    body = f"%w = {weight(count << 17)} : {ty}\n%0 = stablehlo.add %x, %w : {ty}"
    return f"func.func @main(%x: {ty}) -> {ty} {{\n{body}\nreturn %0 : {ty}\n}}"


def fan(arguments: str, lines: list[str], count: int, ty: str) -> str:
    """A function whose results are `%y0`, `%y1` and so on."""
    results, types = ", ".join(f"%y{at}" for at in range(count)), ", ".join([ty] * count)
    body = "\n".join([*lines, f"return {results} : {types}"])
    return f"func.func @main({arguments}) -> ({types}) {{\n{body}\n}}\n"


def users_of_a_transpose(count: int) -> str:
    lines = ["%t = stablehlo.transpose %x, dims = [1, 0] : (!t) -> !u"]
    for at in range(count):
        lines += [f"%w{at} = {weight(32)} : !u", f"%y{at} = stablehlo.add %t, %w{at} : !u"]
    return fan("%x: !t", lines, count, "!u")


def slices_of_a_layer(count: int) -> str:
    wide, filter_type = f"tensor<4x{8 * count}xf32>", f"tensor<8x{8 * count}xf32>"
    lines = [f"%w = {weight(64 * count)} : {filter_type}"]
    lines += ["%d = " + DENSE.format("%x", "%w", filter_type, wide)]
    for at in range(count):
        lines += [f"%y{at} = stablehlo.slice %d [0:4, {8 * at}:{8 * at + 8}] : ({wide}) -> !t"]
    return fan("%x: !t", lines, count, "!t")


def layers_after_a_scale(count: int) -> str:
    lines = [
        f"%c = {weight(8)} : tensor<8xf32>",
        "%b = stablehlo.broadcast_in_dim %c, dims = [1] : (tensor<8xf32>) -> !t",
        "%s = stablehlo.multiply %x, %b : !t",
    ]
    for at in range(count):
        lines += [f"%w{at} = {weight(64)} : !w"]
        lines += [f"%y{at} = " + DENSE.format("%s", f"%w{at}", "!w", "!t")]
    return fan("%x: !t", lines, count, "!t")


def inputs(count: int) -> str:
    lines = [f"%y{at} = stablehlo.tanh %x{at} : !t" for at in range(count)]
    return fan(", ".join(f"%x{at}: !t" for at in range(count)), lines, count, "!t")
