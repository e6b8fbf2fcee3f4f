"""Holds whole models to what LiteRT demands of a file: `check_assumptions.py REKNIT`.

Each model in `fixtures/models` is built in each mode, and read with the schema's own code. LiteRT's
kernels check only some of this, and its delegates rely on the rest.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

Op, Type = schema.BuiltinOperator, schema.TensorType

MODELS = Path(__file__).parents[2] / "fixtures/models"
MODES = ["float16", "weights", "dynamic", "int4", "int8", "int16x8"]
LAYERS = {Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED}
MOVERS = {Op.RESHAPE, Op.TRANSPOSE, Op.PAD, Op.SLICE, Op.STRIDED_SLICE, Op.GATHER, Op.MAX_POOL_2D}
# The scale and the zero point of the result, for 8 and for 16 bits.
FIXED = {
    Op.SOFTMAX: {Type.INT8: (2**-8, -128), Type.INT16: (2**-15, 0)},
    Op.LOGISTIC: {Type.INT8: (2**-8, -128), Type.INT16: (2**-15, 0)},
    Op.TANH: {Type.INT8: (2**-7, 0), Type.INT16: (2**-15, 0)},
}
# The first version of a layer that computes on such activations.
VERSIONS = {
    Op.CONV_2D: {Type.INT8: 3, Type.INT16: 4},
    Op.DEPTHWISE_CONV_2D: {Type.INT8: 3, Type.INT16: 5},
    Op.FULLY_CONNECTED: {Type.INT8: 4, Type.INT16: 7},
}


def build(folder: Path, *options: str) -> bytes:
    """Calibrated on the model's one input."""
    with tempfile.TemporaryDirectory() as scratch:
        samples, output = Path(scratch, "samples.npz"), Path(scratch, "out.tflite")
        np.savez(samples, **{k: v[None] for k, v in np.load(folder / "inputs.npz").items()})
        calibration = ["--calibration", str(samples)] if {"int8", "int16x8"} & {*options} else []
        command = [sys.argv[1], "build", str(folder / "model.mlir"), "-o", str(output)]
        done = subprocess.run([*command, *options, *calibration], capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode()
        return output.read_bytes()


def steps(tensor: Any) -> list[tuple[float, int]]:
    found = tensor.quantization
    if found is None or found.scale is None:
        return []
    return list(zip(found.scale.tolist(), found.zeroPoint.tolist(), strict=True))


def check_alignment(content: bytes) -> None:
    model, start = schema.Model.GetRootAs(content), np.frombuffer(content, np.uint8).ctypes.data
    for buffer in map(model.Buffers, range(model.BuffersLength())):
        if buffer.DataLength():
            assert (buffer.DataAsNumpy().ctypes.data - start) % 16 == 0, "a buffer is not aligned"


def check_tensor(tensor: Any) -> None:
    scales = steps(tensor)
    assert all(0 < scale < np.inf for scale, _ in scales), "a scale is not positive"
    if len(scales) > 1:
        assert len(scales) == tensor.shape[tensor.quantization.quantizedDimension], "too few scales"
    if len(scales) > 1 or tensor.type != Type.INT8:
        assert all(zero == 0 for _, zero in scales), "it must be symmetric"


def check_op(code: Any, inputs: list[Any], output: Any, buffers: list[Any]) -> None:
    kind = code.builtinCode
    if not steps(output):
        return
    if kind in MOVERS:
        assert steps(output) == steps(inputs[0]), "it must keep the scale"
    if kind in FIXED:
        assert steps(output) == [FIXED[kind][output.type]], "its scale is fixed"
    if kind in LAYERS:
        x, weights, *bias = inputs
        assert code.version >= VERSIONS[kind][x.type], "its version is too low"
        assert all(zero == 0 for _, zero in steps(weights)), "its weights must be symmetric"
        stored = buffers[weights.buffer].data
        assert stored is None or -128 not in stored.view(np.int8), "a weight is -128"
        for it in bias:
            wanted = [scale * steps(x)[0][0] for scale, _ in steps(weights)]
            assert np.allclose([scale for scale, _ in steps(it)], wanted, 1e-6, 0), "its bias"


def check_file(content: bytes) -> None:
    check_alignment(content)
    root = schema.ModelT.InitFromPackedBuf(content)
    assert root.version == 3 and root.buffers[0].data is None
    for graph in root.subgraphs:
        for tensor in graph.tensors:
            check_tensor(tensor)
        for op in graph.operators:
            code = root.operatorCodes[op.opcodeIndex]
            assert code.deprecatedBuiltinCode == min(code.builtinCode, 127), "old runtimes read it"
            inputs = [graph.tensors[it] for it in op.inputs if it >= 0]
            check_op(code, inputs, graph.tensors[op.outputs[0]], root.buffers)
    # It refuses a version that it does not have, and a type that a kernel does not take.
    for resolver in (OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
        interpreter = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
        interpreter.allocate_tensors()
        for it in interpreter.get_input_details():
            interpreter.set_tensor(it["index"], np.ones(it["shape"], it["dtype"]))
        interpreter.invoke()


def main() -> None:
    for folder in sorted(MODELS.iterdir()):
        modes = [] if "quant.uniform" in (folder / "model.mlir").read_text() else MODES
        for options in [[], *(["--quantize", mode] for mode in modes)]:
            print(folder.name, *options, flush=True)
            check_file(build(folder, *options))


if __name__ == "__main__":
    main()
