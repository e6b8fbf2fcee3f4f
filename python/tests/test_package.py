"""All that needs no framework."""

import subprocess
import sys

import numpy as np
import reknit
from reknit._graph import Constant, Graph, bytes_of
from support import Case, normal

LAYER = """module {
  func.func public @main(%w: tensor<3x3xf32> {note = "a, (b"} loc("w"), %x: tensor<1x3xf32>, \
%unused: tensor<2xf32>, %mask: tensor<1x3xi1> loc(fused["a", "b"])) -> tensor<1x3xf32> {
    %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] \
: (tensor<1x3xf32>, tensor<3x3xf32>) -> tensor<1x3xf32> loc("net.py":7:1)
    %1 = stablehlo.select %mask, %0, %x : tensor<1x3xi1>, tensor<1x3xf32>
    return %1 : tensor<1x3xf32>
  }
}
"""
W, X, MASK = normal(3, 3).T, normal(1, 3, seed=1), np.array([[True, True, False]])
GRAPH = Graph(
    LAYER,
    {
        0: Constant(bytes_of(W), 'a "weight"'),
        2: Constant(bytes_of(normal(2)), "unused"),
        3: Constant(bytes_of(MASK), "mask"),
    },
)


class Package(Case):
    def write(self, with_weights=True):
        with self.graph.open("wb") as file:
            GRAPH.write(file, with_weights=with_weights)

    def test_a_graph_converts_with_its_weights_in_it_or_apart(self):
        self.write()
        result = reknit.convert(self.graph)
        self.assertEqual((result.path, result.bytes), (self.output, self.output.stat().st_size))
        self.assert_computes([X], np.where(MASK, X @ W, X))

        self.output.unlink()
        self.write(with_weights=False)
        self.assertIn('reknit.unused_weights = ["unused"]', self.graph.read_text())
        self.assertNotIn("%unused", self.graph.read_text())
        with (self.folder / "w.safetensors").open("wb") as file:
            GRAPH.write_checkpoint(file)
        reknit.convert(self.graph, self.output, weights=self.folder / "w.safetensors")
        self.assert_computes([X], np.where(MASK, X @ W, X))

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
