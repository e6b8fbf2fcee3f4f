"""Checks that `.tflite` files lose nothing on their way through a build: `check_files.py REKNIT`.

The files are made and read with the schema's own code. `reknit run` must compute what LiteRT does
from them.
"""

import io
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from evaluator import check_evaluator, evaluate

Op = schema.BuiltinOperator
Type = schema.TensorType


def make(table: str, **fields: object) -> Any:
    made = getattr(schema, f"{table}T")()
    assert fields.keys() <= vars(made).keys(), fields
    vars(made).update(fields)
    return made


class Model:
    """A file that is put together tensor by tensor and op by op."""

    def __init__(self) -> None:
        self.root = make("Model", version=3, description=b"by hand", buffers=[make("Buffer")])
        self.root.operatorCodes, self.root.subgraphs = [], []
        self.graph = self.subgraph("first")

    def subgraph(self, name: str) -> Any:
        self.graph = make("SubGraph", name=name, tensors=[], operators=[], inputs=[], outputs=[])
        self.root.subgraphs.append(self.graph)
        return self.graph

    def buffer(self, data: bytes) -> int:
        self.root.buffers.append(make("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.root.buffers) - 1

    def tensor(self, shape: list[int], data: bytes = b"", **fields: object) -> int:
        name, buffer = f"tensor:{len(self.graph.tensors)}", self.buffer(data) if data else 0
        fields = {"name": name, "buffer": buffer, "hasRank": True} | fields
        self.graph.tensors.append(make("Tensor", shape=shape, **fields))
        return len(self.graph.tensors) - 1

    def input(self, shape: list[int], **fields: Any) -> int:
        self.graph.inputs.append(self.tensor(shape, **fields))
        return len(self.graph.tensors) - 1

    def op(
        self, code: int, inputs: list[int], output: int, options: Any = None, **fields: Any
    ) -> int:
        """Its result is the subgraph's output until the next op."""
        used = make("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127))
        used.version, used.customCode = fields.pop("version", 1), fields.pop("custom", None)
        op = make("Operator", inputs=inputs, outputs=[output], **fields)
        op.opcodeIndex = len(self.root.operatorCodes)
        table = type(options).__name__[:-1]
        if hasattr(schema.BuiltinOptions, table):
            op.builtinOptionsType, op.builtinOptions = (
                getattr(schema.BuiltinOptions, table),
                options,
            )
        elif options:
            op.builtinOptions2Type, op.builtinOptions2 = (
                getattr(schema.BuiltinOptions2, table),
                options,
            )
        self.root.operatorCodes.append(used)
        self.graph.operators.append(op)
        self.graph.outputs = [output]
        return output

    def pack(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.root.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def floats(*values: float) -> bytes:
    return np.array(values, np.float32).tobytes()


def scaled(*scales: float, **fields: object) -> Any:
    return make("QuantizationParameters", scale=list(scales), zeroPoint=[0] * len(scales), **fields)


def dense(data: bytes, version: int, model: Model | None = None, **fields: Any) -> Model:
    """A dense layer whose weights are stored in some way."""
    model = model or Model()
    inputs = [model.input([1, 32]), model.tensor([4, 32], data, **fields), -1]
    options = make("FullyConnectedOptions", asymmetricQuantizeInputs=True)
    model.op(Op.FULLY_CONNECTED, inputs, model.tensor([1, 4]), options, version=version)
    return model


def hybrid() -> Model:
    model = dense(bytes(range(128)), 12, type=Type.INT8, quantization=scaled(0.5, 0.25, 1, 2))
    inputs = [*model.graph.outputs, model.tensor([4], floats(2, 3, 4, 5))]
    model.op(Op.MUL, inputs, model.tensor([1, 4]), make("MulOptions"))
    return model


def int4() -> Model:
    return dense(bytes(range(0, 256, 4)), 12, type=Type.INT4, quantization=scaled(0.5, 0.25, 1, 2))


def blocks() -> Model:
    model = Model()
    scales = model.tensor([4, 1], np.array([0.5, 2, 1, 3], np.float16).tobytes(), type=Type.FLOAT16)
    details = make("BlockwiseQuantization", scales=scales, zeroPoints=-1, blockSize=32)
    quantization = make("QuantizationParameters", detailsType=2, details=details)
    return dense(bytes(range(0, 256, 4)), 14, model, type=Type.INT4, quantization=quantization)


def sparse() -> Model:
    columns = make("DimensionMetadata", format=1, arraySegmentsType=1, arrayIndicesType=1)
    columns.arraySegments = make("Int32Vector", values=[0, 2, 2, 2, 3])
    columns.arrayIndices = make("Int32Vector", values=[1, 30, 7])
    dimensions = [make("DimensionMetadata", denseSize=4), columns]
    sparsity = make("SparsityParameters", traversalOrder=[0, 1], dimMetadata=dimensions)
    return dense(floats(1, -2, 3), 8, sparsity=sparsity)


def sparse_blocks() -> Model:
    """Three blocks of one row and four columns."""
    columns = make("DimensionMetadata", format=1, arraySegmentsType=1, arrayIndicesType=1)
    columns.arraySegments = make("Int32Vector", values=[0, 2, 2, 2, 3])
    columns.arrayIndices = make("Int32Vector", values=[1, 7, 3])
    four = make("DimensionMetadata", denseSize=4)
    sparsity = make("SparsityParameters", traversalOrder=[0, 1, 2], blockMap=[1])
    sparsity.dimMetadata = [four, columns, four]
    return dense(floats(*range(1, 13)), 8, sparsity=sparsity)


def halves() -> Model:
    model = Model()
    x = model.input([1, 3])
    weights = model.tensor([1, 3], np.array([1, 2, 3], np.float16).tobytes(), type=Type.FLOAT16)
    weights = model.op(
        Op.DEQUANTIZE, [weights], model.tensor([1, 3]), make("DequantizeOptions"), version=3
    )
    model.op(Op.ADD, [x, weights], model.tensor([1, 3]), make("AddOptions"))
    return model


def strings() -> Model:
    model = Model()
    words = model.tensor(
        [2], np.array([2, 16, 19, 22], np.int32).tobytes() + b"catdog", type=Type.STRING
    )
    inputs = [words, model.input([3], type=Type.INT32)]
    model.op(Op.GATHER, inputs, model.tensor([3], type=Type.STRING), make("GatherOptions"))
    return model


def state() -> Model:
    model = Model()
    inputs = [model.input([1, 1]), *(model.tensor([1, 1], floats(it)) for it in (0.5, 0.25))]
    inputs += [model.tensor([1], floats(0.125)), model.tensor([1, 1], isVariable=True)]
    model.op(Op.RNN, inputs, model.tensor([1, 1]), make("RNNOptions", fusedActivationFunction=4))
    return model


def shared_state() -> Model:
    """The second layer finds what the first one left."""
    model = state()
    first = model.graph.operators[0]
    model.op(Op.RNN, first.inputs, model.tensor([1, 1]), first.builtinOptions)
    return model


def wrong_sizes() -> Model:
    """LiteRT infers them anew."""
    model = Model()
    x = model.op(Op.ADD, [model.input([2, 3])] * 2, model.tensor([1, 1]), make("AddOptions"))
    axis = model.tensor([1], np.int32(1).tobytes(), type=Type.INT32)
    model.op(Op.SUM, [x, axis], model.tensor([1]), make("ReducerOptions"))
    return model


def requantized() -> Model:
    model = Model()
    x = model.input([8])
    for scale in (0.015625, 0.03):
        x = model.op(
            Op.QUANTIZE, [x], model.tensor([8], type=Type.INT8, quantization=scaled(scale))
        )
    model.op(Op.DEQUANTIZE, [x], model.tensor([8]), version=2)
    return model


def stablehlo() -> Model:
    """The largest of each window is added to the rows of the input that were gathered."""
    model = Model()
    x, indices = model.input([3, 4]), np.array([2, 0], np.int32).tobytes()
    rows = model.tensor([2, 1], indices, type=Type.INT32)
    options = make("StablehloGatherOptions", offsetDims=[1], collapsedSliceDims=[0])
    options.startIndexMap, options.indexVectorDim, options.sliceSizes = [0], 1, [1, 4]
    y = model.op(Op.STABLEHLO_GATHER, [x, rows], model.tensor([2, 4]), options)
    options = make("StablehloReduceWindowOptions", windowDimensions=[1, 2], padding=[0, 0, 1, 0])
    options.bodySubgraphIndex, lowest = 1, model.tensor([], floats(-9))
    y = model.op(Op.STABLEHLO_REDUCE_WINDOW, [y, lowest], model.tensor([2, 4]), options)
    options = make("StablehloScatterOptions", updateWindowDims=[1], insertedWindowDims=[0])
    options.scatterDimsToOperandDims, options.indexVectorDim = [0], 1
    options.updateComputationSubgraphIndex = 2
    model.op(Op.STABLEHLO_SCATTER, [x, rows, y], model.tensor([3, 4]), options)
    for name, code in [("largest", Op.STABLEHLO_MAXIMUM), ("sum", Op.STABLEHLO_ADD)]:
        model.subgraph(name)
        model.op(code, [model.input([]), model.input([])], model.tensor([]))
    return model


def custom() -> Model:
    model = Model()
    x = model.input(
        [2, 3],
        shapeSignature=[-1, 3],
        quantization=make("QuantizationParameters", min=[0], max=[6]),
    )
    scratch = model.tensor([0], name="intermediate", type=Type.INT8, quantization=scaled(0.5))
    fields = {
        "customOptions": [1, 0, 255],
        "intermediates": [scratch],
        "mutatingVariableInputs": [True],
    }
    model.op(Op.CUSTOM, [x], model.tensor([], hasRank=False), custom=b"Mine", version=7, **fields)
    return model


def composite() -> Model:
    model = Model()
    options = make("StableHLOCompositeOptions", name=b"my.op", decompositionSubgraphIndex=1)
    options.compositeAttributes, options.version = [0, 0, 1, 0, 0, 36, 1], 2
    x = model.op(Op.STABLEHLO_COMPOSITE, [model.input([2])], model.tensor([2]), options)
    edges = {"edgePaddingLow": [1], "edgePaddingHigh": [0], "interiorPadding": [2]}
    inputs = [x, model.tensor([], floats(9))]
    model.op(Op.STABLEHLO_PAD, inputs, model.tensor([5]), make("StablehloPadOptions", **edges))
    model.subgraph("my.op.impl")
    model.op(Op.TANH, [model.input([2])], model.tensor([2]))
    return model


def described() -> Model:
    """Two entries, of which only the second has a signature, and metadata."""
    model = Model()
    model.op(Op.TANH, [model.input([2])], model.tensor([2]))
    model.subgraph("main")
    a, b = model.input([2]), model.input([2])
    result = model.op(Op.SUB, [a, b], model.tensor([2]), make("SubOptions", potScaleInt16=False))
    pairs = [
        make("TensorMap", name=n, tensorIndex=t) for n, t in [("p,q", b), ("z", a), ("", result)]
    ]
    signature = make("SignatureDef", inputs=pairs[:2], outputs=pairs[2:], subgraphIndex=1)
    signature.signatureKey = "gap"
    model.root.signatureDefs = [signature]
    model.root.metadata = [make("Metadata", name="TFLITE_METADATA", buffer=model.buffer(b"\0\1"))]
    return model


def meaning(content: bytes) -> object:
    """All that a file says, with what each index stands for in its place."""
    root = schema.ModelT.InitFromPackedBuf(content)
    root.metadata = [it for it in root.metadata or [] if it.name != b"min_runtime_version"]

    def plain(it: Any, graph: Any, key: str = "") -> object:
        if it is None or isinstance(it, (list, np.ndarray)):
            return [plain(item, graph, key) for item in ([] if it is None else it)]
        if hasattr(it, "__dict__"):
            graph = it if isinstance(it, schema.SubGraphT) else graph
            graph = root.subgraphs[it.subgraphIndex] if hasattr(it, "signatureKey") else graph
            hidden = ("tensors", "buffers", "operatorCodes")
            return {k: plain(v, graph, k) for k, v in vars(it).items() if k not in hidden}
        if key in ("inputs", "outputs", "intermediates", "scales", "tensorIndex") and it >= 0:
            return plain(graph.tensors[it], graph)
        tables = {"buffer": root.buffers, "opcodeIndex": root.operatorCodes}
        return plain(tables[key][it], graph) if key in tables else it

    return plain(root, None)


def interpreter(content: bytes) -> Interpreter:
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return Interpreter(model_content=content, experimental_op_resolver_type=resolver)


def results(content: bytes) -> Iterator[object]:
    """Those of two inferences, since state shows only in the second."""
    model, random = interpreter(content), np.random.default_rng(0)
    model.allocate_tensors()
    for _ in range(2):
        for it in model.get_input_details():
            model.set_tensor(it["index"], random.uniform(0, 2, it["shape"]).astype(it["dtype"]))
        model.invoke()
        yield [model.get_tensor(it["index"]).tolist() for it in model.get_output_details()]


def attempt(content: bytes) -> bytes | str:
    """The output, or the message with which the input is refused."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "model.bin"), Path(folder, "out.tflite")
        source.write_bytes(content)
        command = [sys.argv[1], "build", str(source), "-o", str(output)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode in (0, 1), done.stderr
        return done.stderr if done.returncode else output.read_bytes()


def build(content: bytes) -> bytes:
    output = attempt(content)
    assert isinstance(output, bytes), output
    assert attempt(output) == output, "a second build changes the file"
    return output


def check_files_pass_through() -> None:
    weights = (hybrid, int4, blocks, sparse, halves, strings)
    for case in (*weights, state, custom, composite, described):
        source = case().pack()
        output = build(source)
        assert meaning(output) == meaning(source), f"{case}\n{meaning(output)}\n{meaning(source)}"
        assert case is custom or list(results(output)) == list(results(source)), case


def check_files_are_evaluated() -> None:
    # LiteRT rounds the floats that meet quantized weights to 8 bits.
    rounded = (hybrid, int4, blocks)
    exact = (sparse, sparse_blocks, halves, shared_state, wrong_sizes, requantized, stablehlo)
    for case in (*rounded, *exact, composite):
        source = case().pack()
        model = interpreter(source)
        model.allocate_tensors()
        (given,), (result,) = model.get_input_details(), model.get_output_details()
        x = np.random.default_rng(0).uniform(0, 2, given["shape"]).astype(np.float32)
        model.set_tensor(given["index"], x)
        model.invoke()
        y = model.get_tensor(result["index"])
        check_evaluator(source, [x], [y], 0.01 * np.abs(y).max() * (case in rounded))
    refusal = evaluate(custom().pack(), [np.ones([2, 3], np.float32)])
    assert "only the application has a kernel for `Mine`" in str(refusal), refusal


def check_appended_files() -> None:
    apart, within = io.BytesIO(), io.BytesIO(described().pack())
    for file in (apart, within):
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr("labels.txt", "cat\ndog\n")
            archive.writestr("words.txt", "a" * 99, zipfile.ZIP_DEFLATED)
    for source in (described().pack() + apart.getvalue(), within.getvalue()):
        with zipfile.ZipFile(io.BytesIO(build(source))) as archive:
            assert [archive.read(it) for it in archive.namelist()] == [b"cat\ndog\n", b"a" * 99]

    plain, stamp = described().pack(), b"\0\0signed by the vendor"
    assert build(plain + bytes(64)) == build(plain)
    stamped = build(plain + stamp)
    assert stamped.startswith(build(plain)) and stamped.endswith(stamp)
    assert build(stamped) == stamped
    both = build(plain + stamp + apart.getvalue())
    with zipfile.ZipFile(io.BytesIO(both)) as archive:
        assert both.startswith(stamped) and archive.read("labels.txt") == b"cat\ndog\n"


def check_metadata_passes_through_text() -> None:
    model, notes = described(), bytes(range(256))
    model.root.description = 'a "model"'
    model.root.metadata.append(make("Metadata", name="my notes", buffer=model.buffer(notes)))
    model.root.metadataBuffer = [model.buffer(b"older")]
    file = io.BytesIO(model.pack())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n", zipfile.ZIP_DEFLATED)
    for command in ("build", "opt"):
        with tempfile.TemporaryDirectory() as folder:
            source, text = Path(folder, "model.tflite"), Path(folder, "model.mlir")
            source.write_bytes(file.getvalue())
            words = [sys.argv[1], command, str(source), "-o", str(text)]
            subprocess.run(words, capture_output=True, check=True)
            printed = text.read_bytes()
        output = build(printed)
        root = schema.ModelT.InitFromPackedBuf(output)
        named = {it.name: bytes(root.buffers[it.buffer].data) for it in root.metadata}
        assert (named[b"TFLITE_METADATA"], named[b"my notes"]) == (b"\0\1", notes)
        assert [bytes(root.buffers[it].data) for it in root.metadataBuffer] == [b"older"]
        assert root.description == b'a "model"'
        with zipfile.ZipFile(io.BytesIO(output)) as archive:
            assert archive.read("labels.txt") == b"cat\ndog\n"
        refusal = attempt(printed.replace(b"my notes", b"OfflineMemoryAllocation"))
        assert "add it after the build" in str(refusal), refusal


def check_buffers_after_the_flatbuffer() -> None:
    model = hybrid()
    expected, weights = build(model.pack()), model.root.buffers[1].data.tobytes()
    model.root.buffers[1] = make("Buffer", offset=4096, size=len(weights))
    assert build(model.pack().ljust(4096, b"\0") + weights) == expected


def check_old_reshapes() -> None:
    model = Model()
    options = make("ReshapeOptions", newShape=[3, 2])
    model.op(Op.RESHAPE, [model.input([2, 3])], model.tensor([3, 2]), options)
    assert list(results(build(model.pack()))) == list(results(model.pack()))


def check_refusals() -> None:
    def refuses(part: Callable[[Any], object], message: str, **fields: object) -> None:
        model = hybrid()
        vars(part(model.root)).update(fields)
        assert message in str(attempt(model.pack())), message

    def weights(root: Any) -> object:
        return root.subgraphs[0].tensors[1]

    def options(root: Any) -> object:
        return root.subgraphs[0].operators[1].builtinOptions

    unknown_op = "subgraph 0, op 0: reknit does not know the builtin op `STABLEHLO_SORT`"
    refuses(lambda root: root.operatorCodes[0], unknown_op, builtinCode=Op.STABLEHLO_SORT)
    refuses(options, "op 1: `tfl.mul`: reknit does not know the value 9", fusedActivationFunction=9)
    refuses(weights, "tensor 1: reknit does not know the element type number 99", type=99)
    refuses(weights, 'tensor 1 "tensor:1": its buffer has 128 bytes', shape=[4, 33])
    refuses(weights, "an external buffer", externalBuffer=1)
    plan = make("Metadata", name="OfflineMemoryAllocation")
    refuses(lambda root: root, "`OfflineMemoryAllocation`", metadata=[plan])
    model = composite()
    model.root.subgraphs[0].operators[0].builtinOptions2.decompositionSubgraphIndex = 0
    assert "subgraph 0 runs itself" in str(attempt(model.pack()))


def check_control_flow_from_text() -> None:
    text = Path(__file__).parents[2] / "fixtures/tflite/control.mlir"
    runner = interpreter(build(text.read_bytes())).get_signature_runner()
    weights, total = np.array([0.5, 0.25]), np.array([1.0, 2.0])
    for batch, rounds, flag in [(1, 4, True), (3, 5, False), (2, 0, True)]:
        x = np.arange(-2, 2 * batch - 2, dtype=np.float32).reshape(batch, 2)
        a, b, total = x, -x, total + weights
        for _ in range(rounds):
            a, b = b, a + np.abs(x) if flag else a * weights
        given = runner(input_0=x, input_1=np.array(rounds, np.int32), input_2=np.array(flag))
        assert np.array_equal(given["output_0"], a), (given, a)
        assert np.array_equal(given["output_1"], total), (given, total)
        # The evaluator starts afresh each time.
        inputs, first = [x, np.array(rounds), np.array(flag)], np.array([1.5, 2.25], np.float32)
        check_evaluator(build(text.read_bytes()), inputs, [given["output_0"], first])


def main() -> None:
    check_appended_files()
    check_metadata_passes_through_text()
    check_buffers_after_the_flatbuffer()
    check_old_reshapes()
    check_refusals()
    check_control_flow_from_text()
    check_files_pass_through()
    check_files_are_evaluated()


if __name__ == "__main__":
    main()
