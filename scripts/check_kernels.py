"""Holds the op table to the interpreter: `check_kernels.py REKNIT`.

Each op in `fixtures/tflite/kernels.txt` is tried on each element type. What reknit writes must have
the op's options, run, give the declared results, and come out of a second build unchanged.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

USES = Path(__file__).parents[1] / "fixtures/tflite/kernels.txt"
PLAIN = ["f32", "f16", "f64", "i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32"]
QUANTIZED = [f"!quant.uniform<{it}:f32, 0.0078125>" for it in ("i8", "u8", "i16")]
ELEMENTS = [*PLAIN, *QUANTIZED, "complex<f32>"]
# These kernels take one output scale only, which the sweep does not give them.
FIXED_SCALES = {"log_softmax", "l2_normalization"}
# The same goes for these and their biases and states.
MIXED_TYPES = {"svdf", "unidirectional_sequence_lstm", "transpose_conv"}


def tensor(shape: str, element: str) -> str:
    if shape == ".":
        return f"tensor<{element}>"
    return f"tensor<{shape}x{element}>" if re.fullmatch(r"[\d?x]+", shape) else f"tensor<{shape}>"


def function(use: list[str], element: str) -> str:
    name, operands, results, attributes = use
    arguments, lines, types = [], [], []
    for at, operand in enumerate(operands.split()):
        values, _, shape = operand.rpartition("=")
        types.append("none" if shape == "none" else tensor(shape, element))
        if shape == "none":
            lines.append(f'%{at} = "tfl.no_value"() {{value}} : () -> none')
        elif values:
            lines.append(f"%{at} = arith.constant dense<{values}> : {types[-1]}")
        else:
            arguments.append(f"%{at}: {types[-1]}")
    given = ", ".join(tensor(shape, element) for shape in results.split())
    names = ", ".join(f"%r{at}" for at in range(len(results.split())))
    used = ", ".join(f"%{at}" for at in range(len(types)))
    lines.append(
        f'{names} = "tfl.{name}"({used}) {{{attributes}}} : ({", ".join(types)}) -> ({given})'
    )
    lines.append(f"return {names} : {given}")
    return f"func.func @main({', '.join(arguments)}) -> ({given}) {{\n" + "\n".join(lines) + "\n}\n"


def check_model(content: bytes, attributes: str) -> None:
    graph = schema.ModelT.InitFromPackedBuf(content).subgraphs[0]
    for name, value in re.findall(r"(\w+) = (true|false|-?[\d.]+)", attributes):
        options = {k.lower(): v for k, v in vars(graph.operators[0].builtinOptions).items()}
        written = options[name.replace("_", "")]
        assert written == float({"true": 1, "false": 0}.get(value, value)), f"`{name}` is {written}"
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    declared = interpreter.get_output_details()
    interpreter.allocate_tensors()
    for it in interpreter.get_input_details():
        interpreter.set_tensor(it["index"], np.ones(it["shape"], it["dtype"]))
    interpreter.invoke()
    for it, result in zip(declared, interpreter.get_output_details(), strict=True):
        sizes = zip(it["shape_signature"], result["shape"], strict=True)
        assert it["dtype"] == result["dtype"] and all(a in (b, -1) for a, b in sizes), result


def passes_in_child(content: bytes, attributes: str, label: str) -> bool:
    """A kernel may abort on a type that it does not take."""
    child = os.fork()
    if child == 0:
        try:
            check_model(content, attributes)
        except (AssertionError, KeyError, RuntimeError, ValueError) as error:
            print(f"{label}: {error}"[:200].replace("\n", " "), flush=True)
            os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0


def build(source: bytes) -> bytes | None:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.tflite")
        command = [sys.argv[1], "build", "-", "-o", str(output)]
        done = subprocess.run(command, input=source, capture_output=True, check=False)
        assert done.returncode in (0, 1) and b"fault in reknit" not in done.stderr, source
        return None if done.returncode else output.read_bytes()


def main() -> None:
    lines = [line for line in USES.read_text().splitlines() if not line.startswith("#")]
    faults = []
    for use in ([part.strip() for part in line.split("|")] for line in lines):
        elements = ["f32"] if use[0] in FIXED_SCALES | MIXED_TYPES else ELEMENTS
        with ThreadPoolExecutor(2) as pool:
            built = list(pool.map(build, [function(use, it).encode() for it in elements]))
        models = [(it, model) for it, model in zip(elements, built, strict=True) if model]
        if not models:
            faults.append(f"{use[0]} is always refused")
        elif build(models[0][1]) != models[0][1]:
            faults.append(f"{use[0]} changes in a second build")
        for element, model in models:
            label = f"{use[0]} on {element}"
            faults += [] if passes_in_child(model, use[3], label) else [label]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
