import contextlib
import re
import tempfile
import unittest
import warnings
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
        # A model that could not be checked must not pass for one that was.
        self.enterContext(warnings.catch_warnings())
        warnings.simplefilter("error", reknit.ConversionWarning)
        warnings.filterwarnings("ignore", "(?s).*tf.lite.Interpreter is deprecated")

    def run_examples(self, page, *numbers, **names):
        """Runs these blocks of Python from a page of the manual, in the test's folder."""
        blocks = examples_of(page)
        names |= {"reknit": reknit, "numpy": np, "Path": Path}
        with contextlib.chdir(self.folder):
            for number in numbers:
                exec(blocks[number], names)
        return names

    def load(self):
        return Interpreter(model_content=self.output.read_bytes())

    def signatures(self):
        """The names of the inputs and of the outputs, in the order of the subgraph, by key."""
        interpreter, found = self.load(), {}
        for key in interpreter.get_signature_list():
            runner = interpreter.get_signature_runner(key)
            sides = runner.get_input_details(), runner.get_output_details()
            found[key] = [sorted(side, key=lambda name: side[name]["index"]) for side in sides]  # noqa: B023
        return found

    def assert_names(self, inputs, outputs):
        self.assertEqual(self.signatures(), {"serving_default": [inputs, outputs]})

    def assert_gives(self, inputs, expected, runner=None, tolerance=1e-4):
        """Calls a signature with inputs by name, which may resize them."""
        runner = runner or self.load().get_signature_runner()
        actual = runner(**{name: np.asarray(it, order="C") for name, it in inputs.items()})
        self.assertEqual(set(actual), set(expected))
        for name, values in expected.items():
            assert_close(actual[name], values, tolerance)

    def assert_computes(self, inputs, expected, tolerance=1e-4):
        interpreter = self.load()
        interpreter.allocate_tensors()
        for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(detail["index"], np.asarray(value))
        interpreter.invoke()
        actual = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        assert_close(actual, expected, tolerance)

    @contextlib.contextmanager
    def assert_refused(self, message):
        """The conversion fails with this message, and the last output stays."""
        self.output.write_bytes(b"the last good one")
        with self.assertRaisesRegex(reknit.ConversionError, message):
            yield
        self.assertEqual(self.output.read_bytes(), b"the last good one")


def examples_of(page):
    """The blocks of Python on a page of the manual."""
    text = (Path(__file__).parents[2] / page).read_text(encoding="utf-8")
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def assert_close(actual, expected, tolerance):
    expected = np.asarray(expected.detach() if hasattr(expected, "detach") else expected)
    assert actual.shape == expected.shape, f"the shape is {actual.shape}, not {expected.shape}"
    scale = np.ptp(expected) or np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)
