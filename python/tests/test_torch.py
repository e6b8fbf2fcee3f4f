import subprocess
import sys
from collections import namedtuple
from contextlib import redirect_stdout
from io import StringIO
from types import SimpleNamespace
from unittest.mock import patch

import reknit
import torch
import transformers
from safetensors.torch import save_file
from support import Case, assert_close, normal
from torch import nn


class Net(nn.Module):
    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.body = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten())
        self.head = nn.Linear(288, 5)
        self.register_buffer("keep", torch.tensor([1, 0, 1, 1, 0]).bool(), persistent=False)
        self.register_buffer("order", torch.randperm(5))
        if seed:
            self(torch.randn(4, 3, 8, 8))
        self.eval().requires_grad_(False)

    def forward(self, x):
        return self.head(self.body(x))[:, self.order] * self.keep


X = torch.from_numpy(normal(1, 3, 8, 8))


class Torch(Case):
    def test_convert(self):
        model = Net(1)
        reknit.convert(model, X, self.output)
        self.assert_computes([X], model(X))

    def test_getting_started(self):
        make = self.run_examples("docs/start.md", 0)["make"]
        samples = [torch.randn(1, 3, 32, 32) for _ in range(4)]
        with patch.dict(sys.modules, net=SimpleNamespace(make=make)), redirect_stdout(StringIO()):
            names = self.run_examples("docs/start.md", 1, 2, 3, samples=samples)
        assert_close(names["scores"], names["model"](names["example"]), 1e-4)
        self.assertLess(names["small"].error, 0.1)

    def test_the_manual(self):
        model, images = Net(1), [X.numpy(), -X.numpy()]
        given = {"model": model, "example": X, "torch": torch}
        self.run_examples("README.md", 0, 1, **given)
        with patch.dict(sys.modules, net=SimpleNamespace(make=lambda: (model, X))):
            self.run_examples("docs/scripts.md", 0)
        self.run_examples("docs/weights.md", 0, **given)
        self.run_examples("docs/quantization.md", 0, images=images)
        self.run_examples("docs/python.md", 0, samples=self.folder / "samples.npz", **given)
        self.run_examples("docs/pytorch.md", 0, **given)
        reknit.convert(self.folder / "model.pt2")
        self.assert_computes([X], model(X))

    def test_the_graph_of_an_untrained_model_takes_an_ordinary_checkpoint(self):
        reknit.export(Net(0), (X,), self.graph, weights=False)
        self.assertIn('test_torch.py":', self.graph.read_text())
        trained = Net(2)
        save_file(trained.state_dict(), self.folder / "trained.safetensors")
        reknit.convert(self.graph, weights=self.folder / "trained.safetensors")
        self.assert_computes([X], trained(X))

    def test_a_language_model_with_tied_weights_in_shards(self):
        config = transformers.GPT2Config(
            vocab_size=50, n_positions=8, n_embd=16, n_layer=1, n_head=2, use_cache=False
        )
        first, second = (transformers.GPT2LMHeadModel(config).eval() for _ in range(2))
        ids = torch.arange(8, dtype=torch.int32)[None]
        reknit.export(first, (ids,), self.graph, weights=False)
        second.bfloat16().save_pretrained(self.folder / "saved", max_shard_size="3KB")
        self.assertTrue((self.folder / "saved/model.safetensors.index.json").exists())
        reknit.convert(self.graph, weights=self.folder / "saved")
        self.assert_computes([ids], second.float()(ids).logits.detach())

    def test_a_checkpoint_may_hold_only_what_the_model_had(self):
        model, saved = Net(1), self.folder / "saved.safetensors"
        model.auxiliary = nn.Linear(2, 2).eval()
        reknit.export(model, X, self.graph, weights=False)
        save_file(model.state_dict(), saved)
        self.assertEqual(reknit.convert(self.graph, weights=saved).diagnostics, ())
        model.tail = nn.Linear(5, 5)
        save_file(model.state_dict(), saved)
        with self.assertRaisesRegex(reknit.ConversionError, "does not have: `tail.bias`"):
            reknit.convert(self.graph, weights=saved)
        reknit.convert(self.graph, weights=saved, partial_weights=True)
        self.assert_computes([X], model(X))

    def test_training_mode_is_refused(self):
        with self.assertRaisesRegex(reknit.ExportError, "eval"):
            reknit.export(Net(0).train(), X, self.graph)

    def test_the_weights_in_the_text_beside_it_or_in_an_archive(self):
        model, saved, archive = Net(1), self.folder / "w.safetensors", self.folder / "model.pt2"
        reknit.export(model, X, self.graph)
        reknit.convert(self.graph)
        self.assert_computes([X], model(X))
        reknit.export(model, X, self.graph, weights=saved)
        reknit.convert(self.graph, weights=saved)
        self.assert_computes([X], model(X))
        reknit.convert(Net(2), X, self.output, weights=saved)
        self.assert_computes([X], model(X))
        reknit.export(model, X, archive)
        reknit.convert(archive)
        self.assert_computes([X], torch.export.load(archive).module()(X))

    def test_it_needs_nothing_but_torch(self):
        script = (
            "import sys\n"
            "absent = ['numpy', 'jax', 'litert_torch', 'ai_edge_litert']\n"
            "sys.modules.update(dict.fromkeys(absent))\n"
            "import reknit, torch\n"
            "model, x = torch.nn.Linear(3, 2).eval(), torch.ones(1, 3)\n"
            "model.load_state_dict({'weight': torch.eye(2, 3), 'bias': torch.ones(2)})\n"
            "reknit.export(model, x, 'graph.mlir', weights='w.safetensors')\n"
            "reknit.convert(model, x, 'model.tflite', quantize='int8', calibration=[x, -x])"
        )
        subprocess.run([sys.executable, "-W", "ignore", "-c", script], cwd=self.folder, check=True)
        self.assert_computes([torch.ones(1, 3)], torch.full((1, 2), 2.0), tolerance=0.02)


def module(forward, **members):
    """A model with this `forward`. A tensor among its members is a buffer."""
    model = type("Model", (nn.Module,), {"forward": forward})()
    for name, member in members.items():
        (model.register_buffer if torch.is_tensor(member) else model.__setattr__)(name, member)
    return model.eval().requires_grad_(False)


def tensor(*shape, seed=0):
    return torch.from_numpy(normal(*shape, seed=seed))


class Signatures(Case):
    def test_names_and_keywords(self):
        Pair = namedtuple("Pair", ["total", "difference"])

        def forward(self, Left, batch, times, gain=None, shift=None):
            return Pair((Left + batch["b"]) * times * gain, batch["a"] - shift), None, -Left

        left, a, b, gain, shift = (tensor(2, seed=it) for it in range(5))
        args, kwargs = (left, {"b": b, "a": a}, 3), {"shift": shift, "gain": gain}
        reknit.convert(module(forward), args, self.output, example_kwargs=kwargs)
        self.assert_names(["Left", "b", "a", "gain", "shift"], ["total", "difference", "output_2"])
        self.assert_gives(
            {"Left": left, "a": a, "b": b, **kwargs},
            {"total": (left + b) * 3 * gain, "difference": a - shift, "output_2": -left},
        )

    def test_one_tensor_may_be_the_example_of_two_inputs(self):
        a, b = tensor(2), tensor(2, seed=1)
        reknit.convert(module(lambda self, a, b: a - 2 * b), (a, a), self.output)
        self.assert_gives({"a": a, "b": b}, {"output_0": a - 2 * b})

    def test_dynamic_sizes_from_an_example_of_one(self):
        def forward(self, x, mask):
            return self.fc(x * mask[..., None]).reshape(x.shape[0], -1)

        model, axes = module(forward, fc=nn.Linear(4, 3)), {0: "batch", 1: "length"}
        example, dynamic = (tensor(1, 1, 4), tensor(1, 1)), {"x": axes, "mask": axes}
        reknit.convert(model, example, self.output, dynamic=dynamic)
        for x, mask in (example, (tensor(3, 5, 4), tensor(3, 5))):
            self.assert_gives({"x": x, "mask": mask}, {"output_0": model(x, mask)})
        shapes = {"x": (3, 5, 4), "mask": (3, 5)}
        reknit.convert(model, example, self.output, dynamic=dynamic, input_shapes=shapes)
        self.assert_computes([x, mask], model(x, mask))

    def test_a_branch_on_a_dynamic_size_is_refused(self):
        for branches, size in (
            (lambda n: n > 8, 9),
            (lambda n: n == 1, 1),
            (lambda n: n % 5 == 0, 5),
        ):
            model = module(
                lambda self, x, branches=branches: x * (2 if branches(x.shape[0]) else 3)
            )
            with self.assert_refused(f"when `rows` is {size}"):
                reknit.convert(model, tensor(4), self.output, dynamic={"x": {0: "rows"}})

    def test_channels_last(self):
        model = module(lambda self, image: {"map": self.conv(image)}, conv=nn.Conv2d(3, 4, (3, 2)))
        given, last = [X.permute(0, 2, 3, 1)], model(X)["map"].permute(0, 2, 3, 1)
        names = ["image", "map"]
        self.assertEqual(reknit.convert(model, X, self.output, channels_last=names).ops, 1)
        self.assert_computes(given, last)
        for path in (self.graph, self.folder / "model.pt2"):
            reknit.export(model, X, path, channels_last=names)
            self.assertEqual(reknit.convert(path).ops, 1)
            self.assert_computes(given, last)
        reknit.convert(model, X, self.output, channels_last=names, quantize="int8", calibration=[X])
        self.assert_computes(given, last, tolerance=0.02)

    def test_entries_store_a_weight_once(self):
        shared, x = nn.Linear(64, 64), tensor(1, 64)
        first, second = (nn.Sequential(shared, it).eval() for it in (nn.ReLU(), nn.Tanh()))
        entries = {"encode": reknit.Entry(first, x), "decode": reknit.Entry(second, x)}
        self.assertLess(reknit.convert(entries, path=self.output).bytes, 1.5 * 64 * 64 * 4)
        run = self.load().get_signature_runner
        self.assert_gives({"input": x}, {"output_0": first(x)}, run("encode"))
        self.assert_gives({"input": x}, {"output_0": second(x)}, run("decode"))
        reknit.convert({"encode": entries["encode"]}, path=self.output)
        self.assertEqual(list(self.signatures()), ["encode"])

    def test_entries_share_a_buffer_only_if_it_is_the_same(self):
        class Meter(nn.Module):
            def __init__(self, start):
                super().__init__()
                self.register_buffer("total", torch.full((2,), start))

            def forward(self, x):
                return self.total.add_(x) * 1

            def read(self, x):
                return self.total * x

        one, other, x = Meter(1.0).eval(), Meter(10.0).eval(), tensor(2)
        models = {"add": one, "read": one.read, "other": other, "outer": nn.Sequential(one).eval()}
        entries = {key: reknit.Entry(model, x) for key, model in models.items()}
        reknit.convert(entries, path=self.output)
        run = self.load().get_signature_runner
        for key in ("add", "other", "read", "outer", "read", "other"):
            given = {"input" if key == "outer" else "x": x}
            self.assert_gives(given, {"output_0": models[key](x)}, run(key))

    def test_an_exported_program(self):
        def forward(self, x, count, *, shift):
            return {"y": self.fc(x) * count + shift}

        model, dynamic = module(forward, fc=nn.Linear(4, 3)), torch.export.Dim.DYNAMIC
        shapes = {"x": {0: dynamic}, "count": dynamic, "shift": None}
        x, kwargs = tensor(5, 4), {"shift": tensor(3)}
        program = torch.export.export(model, (x[:2], 2), kwargs, dynamic_shapes=shapes)
        reknit.convert(program, path=self.output)
        run = self.load().get_signature_runner()
        self.assert_gives(
            {"x": x, "count": torch.tensor(7).int(), **kwargs}, model(x, 7, **kwargs), run
        )
        program.example_inputs = None
        with self.assertWarnsRegex(reknit.ConversionWarning, "not checked: it has no example"):
            reknit.convert(program, self.output)

    def test_the_manual(self):
        def forward(self, image, gain):
            return {"mask": self.conv(image) * gain}

        segmenter, gain, x = module(forward, conv=nn.Conv2d(3, 2, 3)), tensor(1), tensor(2, 3, 8, 8)
        self.run_examples("docs/python.md", 1, segmenter=segmenter, image=X, gain=gain)
        mask = segmenter(x, gain)["mask"].permute(0, 2, 3, 1)
        self.assert_gives({"image": x.permute(0, 2, 3, 1), "gain": gain}, {"mask": mask})
        encoder, decoder = module(lambda self, x: -x), module(lambda self, y, h: y * h)
        self.run_examples("docs/python.md", 2, encoder=encoder, decoder=decoder, x=x, y=x, h=gain)
        expected = {"encode": [["x"], ["output_0"]], "decode": [["y", "h"], ["output_0"]]}
        self.assertEqual(self.signatures(), expected)


class Checks(Case):
    def test_the_first_layer_that_differs_is_named(self):
        odd = module(lambda self, x: x * (1.5 if torch.compiler.is_exporting() else 2))
        block = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Dropout(), odd, nn.Tanh())
        model = module(lambda self, x: self.head(self.block(x)), block=block, head=nn.Linear(4, 2))
        with self.assert_refused(r"test_torch.py:\d+: the first layer that differs is `block.3`"):
            reknit.convert(model, tensor(8, 4), self.output)
        reknit.convert(model, tensor(8, 4), self.output, check=False)

    def test_the_trial_leaves_no_trace(self):
        def forward(self, x):
            self.calls += 1
            self.log.append(self.calls)
            return self.total.add_(x.mul_(2)) * 1

        model, x = module(forward, total=torch.ones(2), calls=0, log=[]), torch.ones(2)
        total, random = model.total, torch.get_rng_state()
        reknit.convert(model, x, self.output)
        self.assertEqual((model.calls, model.log, x.tolist()), (0, [], [1, 1]))
        self.assertTrue(model.total is total and torch.equal(random, torch.get_rng_state()))
        self.assertEqual(total.tolist(), [1, 1])
        runner = self.load().get_signature_runner()
        for expected in (3.0, 5.0):
            self.assert_gives({"x": x}, {"output_0": torch.full((2,), expected)}, runner)

    def test_a_state_that_the_file_would_forget_is_refused(self):
        def forward(self, x):
            self.calls += 1
            return x * self.calls

        with self.assert_refused("on the second call"):
            reknit.convert(module(forward, calls=0), tensor(2), self.output)

    def test_a_random_output_is_not_compared(self):
        model = module(lambda self, x: {"noisy": x + torch.randn_like(x), "plain": -x})
        with self.assertWarnsRegex(reknit.ConversionWarning, "`noisy` is not checked"):
            result = reknit.convert(model, tensor(8), self.output)
        self.assertEqual(len(result.diagnostics), 1)
