import io
from unittest.mock import patch

import reknit
import torch
from reknit._torch_recorder import record
from support import Case, normal
from test_torch import Net, X
from torch import nn


class Formula(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.formula = formula
        self.eval()

    def forward(self, x):
        return self.formula(x)


def caught(x):
    try:
        return x if x.sum() > 0 else -x
    except Exception:
        return x


BRANCHES = {
    "bool": lambda x: x if x.sum() > 0 else -x,
    "item": lambda x: x if x.sum().item() > 0 else -x,
    "float": lambda x: x if float(x.sum()) > 0 else -x,
    "tolist": lambda x: x if x.flatten().tolist()[0] > 0 else -x,
    "numpy": lambda x: x if x.numpy().sum() > 0 else -x,
    "equal": lambda x: x if torch.equal(x, x.abs()) else -x,
    "mask": lambda x: x if len(x[x > 0]) > 3 else -x,
    "nonzero": lambda x: x if x.nonzero().shape[0] > 3 else -x,
}


class Recorder(Case):
    def test_it_gives_the_model_that_torch_export_does(self):
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
        for model, x in ((Net(1), X), (layer, torch.from_numpy(normal(1, 5, 8)))):
            with patch("reknit._torch.record", return_value=None):
                exported = reknit.convert(model, x, self.output)
            with patch("torch.export.export", side_effect=AssertionError):
                recorded = reknit.convert(model, x, self.output)
            self.assertEqual(recorded.ops, exported.ops)
            self.assert_computes([x], model(x))

    def test_the_marks_of_a_composite_are_left_out(self):
        # As litert-torch defines the op. Its attributes are of a type that no archive holds.
        with torch.library._scoped_library("litert_torch", "FRAGMENT") as library:
            library.define("mark_tensor(Tensor x, str name, Any? attr=None) -> Tensor")
            library.impl("mark_tensor", lambda x, *_: x, "CompositeExplicitAutograd")
            mark = torch.ops.litert_torch.mark_tensor.default
            model = Formula(lambda x: mark(mark(x, "twice") * 2, "twice", (("factor", 2),)))
            for dynamic in (None, {"x": {0: "batch"}}):
                with self.subTest(dynamic):
                    reknit.convert(model, X, self.output, dynamic=dynamic)
                    self.assert_computes([X], X * 2)

    def test_control_flow_converts_after_it_has_given_up(self):
        def branch(x):
            return torch.cond(x.sum() > 0, lambda x: x * 2, lambda x: x + 1, (x,))

        def loop(x):
            start = (torch.tensor(0), x)
            return torch.while_loop(lambda n, x: n < 3, lambda n, x: (n + 1, x * 2), start)[1]

        for formula in (branch, loop):
            with self.subTest(formula.__name__):
                reknit.convert(Formula(formula), X, self.output)
                for x in (X, -X):
                    self.assert_computes([x], formula(x))

    def test_a_wrong_shape_is_told_once(self):
        model = nn.Linear(X.shape[-1] + 1, 2).eval()
        with self.assertNoLogs("torch._subclasses.fake_tensor", "ERROR"):
            with self.assertRaisesRegex(reknit.ExportError, "fails on its example"):
                reknit.convert(model, X, self.output)

    def test_pytorch_loads_what_it_records(self):
        model, path = Net(1), self.folder / "model.pt2"
        reknit.export(model, X, path)
        loaded = torch.export.load(io.BytesIO(path.read_bytes())).module()
        torch.testing.assert_close(loaded(-X), model(-X))

    def test_no_branch_on_the_data_is_built_in(self):
        self.assertIsNone(record(Formula(caught), (X,), {}))
        for name, formula in BRANCHES.items():
            with self.subTest(name):
                self.assertIsNone(record(Formula(formula), (X,), {}))
                with self.assertRaises(reknit.ExportError):
                    reknit.convert(Formula(formula), X, self.output, check=False)

    def test_a_later_call_reuses_the_passes_and_writes_the_same_file(self):
        reknit.convert(Net(1), X, self.output)
        first = self.output.read_bytes()
        self.assertGreater(reknit.convert(Net(2), X, self.output).passes_reused, 0)
        self.assert_computes([X], Net(2)(X))
        reknit.convert(Net(1), X, self.output)
        self.assertEqual(self.output.read_bytes(), first)
