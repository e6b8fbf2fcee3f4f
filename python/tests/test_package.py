"""All that needs no framework."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import reknit
from reknit import _arrays
from reknit._signature import names_of
from support import Case, normal

W, X, MASK = normal(3, 3).T, normal(1, 3, seed=1), np.array([[True, True, False]])
LAYER = """func.func @main(%x: tensor<1x3xf32>) -> tensor<1x3xf32> {
  %w = arith.constant dense_resource<w> : tensor<3x3xf32>
  %mask = arith.constant dense_resource<mask> : tensor<1x3xi1>
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] \
: (tensor<1x3xf32>, tensor<3x3xf32>) -> tensor<1x3xf32>
  %1 = stablehlo.select %mask, %0, %x : tensor<1x3xi1>, tensor<1x3xf32>
  return %1 : tensor<1x3xf32>
}
"""


class Package(Case):
    def write(self):
        self.graph.write_text(LAYER)
        _arrays.save(self.folder / "w.safetensors", {"w": W, "mask": MASK})
        (self.folder / "reknit.toml").write_text('weights = "w.safetensors"')

    def test_a_file_converts(self):
        self.write()
        result = reknit.convert(self.graph)
        self.assertEqual((result.path, result.bytes), (self.output, self.output.stat().st_size))
        self.assert_computes([X], np.where(MASK, X @ W, X))

    def test_an_onnx_file_converts(self):
        model = Path(__file__).parents[2] / "fixtures/onnx/commands/external.onnx"
        reknit.convert(model, self.output)
        results = np.load(model.with_suffix(".npz"))
        self.assert_gives({"x": results["0_input_0"]}, {"y": results["0_output_0"]})

    def test_a_file_takes_channels_last(self):
        self.graph.write_text(
            "func.func @main(%x: tensor<1x2x3xf32>) -> tensor<1x2x3xf32> {\n"
            "  %0 = stablehlo.negate %x : tensor<1x2x3xf32>\n  return %0 : tensor<1x2x3xf32>\n}"
        )
        reknit.convert(self.graph, channels_last=["input_0"])
        self.assert_computes([normal(1, 3, 2)], -normal(1, 3, 2).swapaxes(1, 2))

    def test_names_tell_all_inputs_and_outputs_apart(self):
        inputs = [("x",), ("pair", 0), ("batch", "ids"), ("a", "mask"), ("b", "mask"), (5,)]
        names = ["x", "pair_0", "ids", "a_mask", "b_mask", "input_5"]
        self.assertEqual(names_of(inputs, "input"), names)
        outputs = [(0,), (1, "output_0"), (2, "y"), (3, "y"), (4, "cache", 1, "k")]
        names = ["output_0_0", "output_0", "y", "y_3", "cache.1.k"]
        self.assertEqual(names_of(outputs, "output"), names)

    def test_samples_calibrate(self):
        self.write()
        samples = [X, *({"x": normal(1, 3, seed=it)} for it in range(8))]
        result = reknit.convert(self.graph, quantize="int16x8", calibration=samples)
        self.assertTrue(0 < result.error < 0.05)
        self.assert_computes([X], np.where(MASK, X @ W, X), tolerance=0.05)

    def test_a_refusal_has_its_source_line(self):
        self.graph.write_text(
            "func.func @main(%x: tensor<f32>) -> tensor<f32> {\n"
            '  %0 = "my.op"(%x) : (tensor<f32>) -> tensor<f32> loc("net.py":7:1)\n'
            "  return %0 : tensor<f32>\n}"
        )
        with self.assertRaisesRegex(reknit.ConversionError, "^net.py:7: .*my.op") as caught:
            reknit.convert(self.graph)
        [diagnostic] = caught.exception.diagnostics
        self.assertEqual((diagnostic.line, diagnostic.origin), (2, (reknit.Frame("net.py", 7),)))
        self.assertFalse(self.output.exists())

    def test_a_wrong_option_is_refused(self):
        self.write()
        with self.assertRaisesRegex(reknit.ConversionError, "possible values"):
            reknit.convert(self.graph, quantize="int7")

    def test_what_is_no_model_is_refused(self):
        with self.assertRaisesRegex(reknit.ExportError, "not `dict`"):
            reknit.export({}, X, self.graph)

    def test_no_framework_is_imported(self):
        check = "import reknit, sys; print({'numpy', 'torch', 'jax', 'keras'} & set(sys.modules))"
        self.assertEqual(subprocess.check_output([sys.executable, "-c", check]).strip(), b"set()")
