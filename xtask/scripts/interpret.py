"""Lets the tests run and read `.tflite` files with LiteRT's own code.

Each line of the input is a JSON list, `[command, argument…]`. Each is answered by one line,
`{"ok": …}` or `{"error": "…"}`. A tensor is `{"dtype", "shape", "hex"}`. Strings are their
bytes along one more axis, with zeros after them.
"""

import json
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import runtimes
from accelerator import accelerate
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

Json = dict[str, Any]

# MLIR's names for NumPy's types.
DTYPES = {"i1": "bool"} | {
    f"{prefix}{bits}": f"{kind}{bits}"
    for prefix, kind in [("f", "float"), ("i", "int"), ("ui", "uint")]
    for bits in (8, 16, 32, 64)
}


def decode(tensor: Json) -> NDArray[Any]:
    values = np.frombuffer(bytes.fromhex(tensor["hex"]), DTYPES[tensor["dtype"]])
    return values.reshape(tensor["shape"])


def as_strings(padded: NDArray[Any]) -> NDArray[Any]:
    return padded.view(f"S{padded.shape[-1]}")[..., 0]


def encode(array: NDArray[Any]) -> Json:
    if array.dtype == object:
        array = array.astype(bytes)[..., None].view(np.uint8)
    dtype = next(name for name, numpy in DTYPES.items() if numpy == array.dtype.name)
    return {"dtype": dtype, "shape": array.shape, "hex": array.tobytes().hex()}


def run(path: str, entry: int, calls: list[list[Json]], mode: str) -> list[list[Json]]:
    """Calls the `entry`-th signature of one interpreter with each list of inputs in turn.

    `mode` is `xnnpack`, `builtin` for those kernels alone, or `preserving` for the same kernels
    with memory of its own for every tensor.
    """
    content = Path(path).read_bytes()
    signature = schema.SignatureDefT.InitFromObj(
        schema.Model.GetRootAs(content).SignatureDefs(entry)
    )
    kernels = OpResolverType["AUTO" if mode == "xnnpack" else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"]
    interpreter = Interpreter(
        model_content=content,
        experimental_op_resolver_type=kernels,
        experimental_preserve_all_tensors=mode == "preserving",
    )
    runner = interpreter.get_signature_runner(signature.signatureKey.decode())

    def call(inputs: list[Json]) -> list[Json]:
        pairs = zip(signature.inputs or [], inputs, strict=True)
        given = {it.name.decode(): decode(tensor) for it, tensor in pairs}
        for name, details in runner.get_input_details().items():
            if details["dtype"] is np.bytes_:
                given[name] = as_strings(given[name])
        outputs = runner(**given)
        return [encode(outputs[it.name.decode()]) for it in signature.outputs]

    return list(map(call, calls))


def run_on_gpu(path: str, inputs: list[Json], like: list[Json]) -> Json:
    """Calls the first signature on the accelerator, and tells what that left to the CPU."""
    outputs, declined = accelerate(path, list(map(decode, inputs)), list(map(decode, like)))
    return {"outputs": list(map(encode, outputs)), "declined": declined}


def run_on_micro(path: str, inputs: list[Json]) -> list[Json] | None:
    """None where LiteRT Micro is not installed."""
    if not runtimes.HAS_MICRO:
        return None
    model = runtimes.micro.Interpreter.from_file(path, arena_size=1 << 22)
    for index, tensor in enumerate(inputs):
        model.set_input(decode(tensor), index)
    model.invoke()
    return [encode(model.get_output(0))]


def undelegated(path: str) -> list[str]:
    """The ops of the first subgraph that XNNPACK leaves to the built-in kernels."""
    interpreter = Interpreter(model_path=path)
    interpreter.allocate_tensors()
    ops = interpreter._get_ops_details()
    own = [it for it in ops if it["op_name"] != "DELEGATE"]
    makers = {tensor: op for op in own for tensor in op["outputs"]}
    taken = set()
    for delegate in ops[len(own) :]:
        pending = list(delegate["outputs"])
        while pending:
            op = makers.get(tensor := pending.pop())
            if op and op["index"] not in taken and tensor not in delegate["inputs"]:
                taken.add(op["index"])
                pending += list(op["inputs"])
    # It unpacks a constant as it loads the model.
    given = {it["index"] for it in interpreter.get_input_details()} | set(makers)
    left = (it for it in own if it["index"] not in taken and given & set(it["inputs"]))
    return [it["op_name"].lower() for it in left]


def load(path: str, prefix: str) -> list[Json]:
    """The array `prefix` of an `.npz` file, or else its arrays `prefix_0`, `prefix_1`…"""
    with np.load(path) as arrays:
        if prefix in arrays:
            return [encode(arrays[prefix])]
        count = sum(name.startswith(f"{prefix}_") for name in arrays)
        return [encode(arrays[f"{prefix}_{index}"]) for index in range(count)]


def describe(path: str) -> Json:
    """The file's tables, as the schema's own reader sees them."""
    content = Path(path).read_bytes()
    model = schema.ModelT.InitFromPackedBuf(content)
    op_names = {code: name for name, code in vars(schema.BuiltinOperator).items()}

    def tensor(it: Any) -> Json:
        described = {"buffer": it.buffer}
        if it.quantization and it.quantization.scale is not None:
            described["scales"] = it.quantization.scale.tolist()
            described["zero_points"] = it.quantization.zeroPoint.tolist()
            described["axis"] = it.quantization.quantizedDimension
        return described

    def signature(it: Any) -> Json:
        return {
            "key": it.signatureKey.decode(),
            "inputs": [pair.name.decode() for pair in it.inputs or []],
            "outputs": [pair.name.decode() for pair in it.outputs or []],
        }

    # The reader's arrays are views of `content`, so their addresses tell where they lie in it.
    start = np.frombuffer(content, np.uint8).ctypes.data
    return {
        "signatures": [signature(it) for it in model.signatureDefs],
        "tensors": [
            {it.name.decode(): tensor(it) for it in graph.tensors} for graph in model.subgraphs
        ],
        "versions": {
            op_names[it.builtinCode]: it.version
            for it in sorted(model.operatorCodes, key=lambda code: code.version)
        },
        "metadata": {
            it.name.decode(): bytes(model.buffers[it.buffer].data).decode("latin-1")
            for it in model.metadata or []
        },
        "offsets": [it.data.ctypes.data - start for it in model.buffers if it.data is not None],
    }


def main() -> None:
    warnings.filterwarnings("ignore", ".*experimental_preserve_all_tensors")
    commands: dict[str, Callable[..., object]] = {
        command.__name__: command
        for command in (run, run_on_gpu, run_on_micro, undelegated, load, describe)
    }
    for line in sys.stdin:
        command, *arguments = json.loads(line)
        try:
            answer = {"ok": commands[command](*arguments)}
        except (RuntimeError, ValueError) as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
