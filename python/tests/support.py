import tempfile
import unittest
from pathlib import Path

import numpy as np

try:
    from ai_edge_litert.interpreter import Interpreter
except ImportError:
    from tensorflow.lite.python.interpreter import Interpreter


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.graph, self.output = self.folder / "model.mlir", self.folder / "model.tflite"

    def assert_computes(self, inputs, expected, tolerance=1e-4):
        interpreter = Interpreter(model_content=self.output.read_bytes())
        interpreter.allocate_tensors()
        for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(detail["index"], np.asarray(value))
        interpreter.invoke()
        actual = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        expected = np.asarray(expected)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.ptp(expected))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)
