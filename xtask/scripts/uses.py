"""The uses of single ops in `fixtures/tflite/*.txt`, as MLIR."""

import re
from pathlib import Path

# These kernels take one output scale only, which the sweep does not give them.
FIXED_SCALES = {"log_softmax", "l2_normalization"}
# The same goes for these and their biases and states.
MIXED_TYPES = {"svdf", "unidirectional_sequence_lstm", "transpose_conv", "fully_connected"}


def read_uses(path: Path) -> list[list[str]]:
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    return [[part.strip() for part in line.split("|")] for line in lines]


def tensor(shape: str, element: str) -> str:
    if shape == ".":
        return f"tensor<{element}>"
    return f"tensor<{shape}x{element}>" if re.fullmatch(r"[\d?x]+", shape) else f"tensor<{shape}>"


def function(use: list[str], element: str, stored: dict[str, str] | None = None) -> str:
    """An operand `NAME=SHAPE` with a name in `stored` is a quantized constant of those values."""
    name, operands, results, attributes = use
    arguments, lines, types = [], [], []
    for at, operand in enumerate(operands.split()):
        values, _, shape = operand.rpartition("=")
        types.append("none" if shape == "none" else tensor(shape, element))
        if shape == "none":
            lines.append(f'%{at} = "tfl.no_value"() {{value}} : () -> none')
        elif stored and values in stored:
            constant = f"{{qtype = {types[-1]}, value = {stored[values]}}}"
            lines.append(f'%{at} = "tfl.pseudo_qconst"() {constant} : () -> {types[-1]}')
        elif values:
            lines.append(f"%{at} = arith.constant dense<{values}> : {types[-1]}")
        else:
            arguments.append(f"%{at}: {types[-1]}")
    given = ", ".join(tensor(shape, element) for shape in results.split())
    names = ", ".join(f"%r{at}" for at in range(len(results.split())))
    used = ", ".join(f"%{at}" for at in range(len(types)))
    applied = f'"tfl.{name}"({used}){" ({})" * (name == "lstm")}'
    lines.append(f"{names} = {applied} {{{attributes}}} : ({', '.join(types)}) -> ({given})")
    lines.append(f"return {names} : {given}")
    return f"func.func @main({', '.join(arguments)}) -> ({given}) {{\n" + "\n".join(lines) + "\n}\n"
