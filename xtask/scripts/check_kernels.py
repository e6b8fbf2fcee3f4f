"""Holds the op table and the evaluator to the interpreter: `check_kernels.py REKNIT`.

Each op in `fixtures/tflite/kernels.txt` is tried on each element type. What reknit writes must have
the op's options, run, give the declared results, and come out of a second build unchanged.
`reknit run` must compute the same from that file, and from the op with every size made dynamic.
Each op is also tried with 64 bits for its indices, sizes and axes.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from evaluator import Array, check_evaluator
from uses import FIXED_SCALES, MIXED_TYPES, function, read_uses

USES = Path(__file__).parents[2] / "fixtures/tflite/kernels.txt"
PLAIN = ["f32", "f16", "f64", "i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32"]
QUANTIZED = [f"!quant.uniform<{it}:f32, 0.0078125>" for it in ("i8", "u8", "i16")]
ELEMENTS = [*PLAIN, *QUANTIZED, "complex<f32>"]
# What this gives is defined only by the hash function that LiteRT links to.
NOT_EVALUATED = {"lsh_projection"}
# The verifier asks for a static size.
NEVER_DYNAMIC = {"non_max_suppression_v4", "non_max_suppression_v5"}
SEEDS = 200


def with_dynamic_sizes(use: list[str]) -> list[str]:
    """Constants keep their sizes."""
    name, *types, attributes = use
    return [name, *(re.sub(r"(?<!\S)\d[\dx]*(?=$|\s|x)", dynamic, it) for it in types), attributes]


def with_long_indices(use: list[str]) -> list[str]:
    name, operands, *rest = use
    return [name, re.sub(r"(?<!u)i32\b", "i64", operands), *rest]


def dynamic(sizes: re.Match[str]) -> str:
    return re.sub(r"\d+", "?", sizes[0])


def seeded(details: dict[str, Any], seed: int) -> Array:
    """Integers are small, as many are indices or sizes."""
    random = np.random.default_rng([seed, details["index"]])
    shape, dtype = details["shape"], np.dtype(details["dtype"])
    if details["quantization"][0]:
        return np.array(random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape), dtype)
    if dtype.kind in "fc":
        real, imaginary = random.uniform(-2, 2, [2, *shape])
        return np.array(real + 1j * imaginary if dtype.kind == "c" else real, dtype)
    return np.array(random.integers(0, 2 if dtype.kind == "b" else 4, shape), dtype)


def interpret(content: bytes, seed: int) -> tuple[list[Array], list[Array]]:
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    declared, inputs = interpreter.get_output_details(), []
    interpreter.allocate_tensors()
    for it in interpreter.get_input_details():
        inputs.append(seeded(it, seed))
        interpreter.set_tensor(it["index"], inputs[-1])
    interpreter.invoke()
    outputs = [interpreter.get_tensor(it["index"]) for it in declared]
    for it, result in zip(declared, outputs, strict=True):
        sizes = zip(it["shape_signature"], result.shape, strict=True)
        assert it["dtype"] == result.dtype and all(a in (b, -1) for a, b in sizes), result
    return inputs, outputs


def accepted_run(content: bytes) -> tuple[list[Array], list[Array]]:
    """A kernel refuses some inputs: a divisor of zero, an index out of range."""
    for seed in range(SEEDS):
        with contextlib.suppress(RuntimeError):
            return interpret(content, seed)
    return interpret(content, SEEDS)


def check_model(content: bytes, use: list[str], element: str) -> None:
    attributes = use[3]
    graph = schema.ModelT.InitFromPackedBuf(content).subgraphs[0]
    # A type that the kernel lacks puts casts and clamps around the op, whose options are empty.
    tables = [vars(it.builtinOptions) for it in graph.operators if it.builtinOptions]
    options = {k.lower(): v for k, v in next(filter(None, tables), {}).items()}
    for name, value in re.findall(r"(\w+) = (true|false|-?[\d.]+)", attributes):
        written = options[name.replace("_", "")]
        assert written == float({"true": 1, "false": 0}.get(value, value)), f"`{name}` is {written}"
    inputs, outputs = accepted_run(content)
    if use[0] in NOT_EVALUATED:
        return
    check_evaluator(content, inputs, outputs, distance=int(element in QUANTIZED))
    if element == "f32" and use[0] not in NEVER_DYNAMIC:
        check_evaluator(function(with_dynamic_sizes(use), element).encode(), inputs, outputs)


def passes_in_child(content: bytes, use: list[str], element: str, label: str) -> bool:
    """A kernel may abort on a type that it does not take."""
    child = os.fork()
    if child == 0:
        try:
            check_model(content, use, element)
        except (AssertionError, KeyError, RuntimeError, ValueError) as error:
            print(f"{label}: {error}"[:300].replace("\n", " "), flush=True)
            os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0


def build(source: bytes) -> bytes | None:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.tflite")
        # That rule would clear the flags of a product, which the sweep looks for.
        options = ["-o", str(output), "--disable-rule", "spell-out-adjoints"]
        command = [sys.argv[1], "build", "-", *options]
        done = subprocess.run(command, input=source, capture_output=True, check=False)
        assert done.returncode in (0, 1) and b"fault in reknit" not in done.stderr, source
        return None if done.returncode else output.read_bytes()


def main() -> None:
    faults = []
    for use in read_uses(USES):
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
            faults += [] if passes_in_child(model, use, element, label) else [label]
        long, label = with_long_indices(use), f"{use[0]} with 64-bit indices"
        widened = build(function(long, "f32").encode()) if long != use else None
        if widened and not passes_in_child(widened, long, "f32", label):
            faults.append(label)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
