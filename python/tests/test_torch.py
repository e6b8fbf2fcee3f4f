import reknit
import torch
import transformers
from safetensors.torch import save_file
from support import Case, normal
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

    def test_the_manual(self):
        model, images = Net(1), [X.numpy(), -X.numpy()]
        given = {"model": model, "example": X, "torch": torch}
        self.run_examples("README.md", 0, **given)
        self.run_examples("docs/weights.md", 0, **given)
        self.run_examples("docs/quantization.md", 0, images=images)
        self.run_examples("docs/python.md", 0, samples=self.folder / "samples.npz", **given)
        self.run_examples("docs/conversion.md", 1, **given)
        reknit.convert(self.graph, self.output)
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

    def test_state_is_refused(self):
        class Counter(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("total", torch.zeros(2))

            def forward(self, x):
                return self.total.add_(x) * 2

        with self.assertRaisesRegex(reknit.ExportError, "changes `total`"):
            reknit.export(Counter().eval(), torch.ones(2), self.graph)
