import contextlib
import re
import tempfile
import unittest
from pathlib import Path

import numpy as np
import reknit

try:
    from ai_edge_litert.interpreter import Interpreter
except ImportError:
    from tensorflow.lite.python.interpreter import Interpreter


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.graph, self.output = self.folder / "model.mlir", self.folder / "model.tflite"

    def run_examples(self, page, *numbers, **names):
        """Runs these blocks of Python from a page of the manual, in the test's folder."""
        text = (Path(__file__).parents[2] / page).read_text()
        blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
        names |= {"reknit": reknit, "numpy": np, "Path": Path}
        with contextlib.chdir(self.folder):
            for number in numbers:
                exec(blocks[number], names)
        return names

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
