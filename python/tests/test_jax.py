import flax.linen as nn
import jax
import numpy as np
import reknit
from flax.traverse_util import flatten_dict
from support import Case, normal

MODEL = nn.Sequential([nn.Conv(4, (3, 3)), nn.gelu, nn.LayerNorm(), nn.Dense(3)])
X = normal(1, 6, 6, 2)
FIRST, SECOND = (MODEL.init(jax.random.key(seed), X) for seed in range(2))


class Jax(Case):
    def test_the_manual(self):
        self.run_examples("docs/conversion.md", 0, jax=jax, model=MODEL, variables=FIRST, example=X)
        reknit.convert(self.graph, self.output)
        self.assert_computes([X], MODEL.apply(FIRST, X))

    def test_a_closure(self):
        reknit.convert(lambda x: MODEL.apply(FIRST, x), X, self.output)
        self.assert_computes([X], MODEL.apply(FIRST, X))

    def test_params_in_the_file_beside_it_or_from_a_checkpoint(self):
        reknit.convert(MODEL.apply, X, self.output, params=FIRST)
        self.assert_computes([X], MODEL.apply(FIRST, X))

        saved = self.folder / "second.safetensors"
        reknit.export(MODEL.apply, X, self.graph, params=SECOND, weights=saved)
        reknit.convert(self.graph, weights=saved)
        self.assert_computes([X], MODEL.apply(SECOND, X))

        np.savez(self.folder / "first.npz", **flatten_dict(FIRST, sep="/"))
        reknit.convert(self.graph, weights=self.folder / "first.npz")
        self.assert_computes([X], MODEL.apply(FIRST, X))

    def test_a_checkpoint_may_hold_only_what_the_model_had(self):
        params, saved = {"w0": normal(2), "w1": normal(2)}, self.folder / "w.npz"
        reknit.export(lambda p, x: x * p["w0"], X, self.graph, params=params, weights=False)
        np.savez(saved, **params)
        self.assertEqual(reknit.convert(self.graph, weights=saved).diagnostics, ())
        np.savez(saved, **params, step=1)
        with self.assertRaisesRegex(reknit.ConversionError, "does not have: `step`"):
            reknit.convert(self.graph, weights=saved)

    def test_the_graph_and_its_weights_need_two_paths(self):
        with self.assertRaisesRegex(reknit.ExportError, "overwrite"):
            reknit.export(MODEL.apply, X, self.graph, params=FIRST, weights=self.graph)

    def test_arguments_as_jax_names_them(self):
        lowered = jax.jit(lambda net, x: MODEL.apply(net, x)).lower(FIRST, X)
        self.graph.write_text(lowered.as_text(debug_info=True))
        np.savez(self.folder / "w.npz", **flatten_dict({"net": SECOND}, sep="."))
        reknit.convert(self.graph, weights=self.folder / "w.npz")
        self.assert_computes([X], MODEL.apply(SECOND, X))

    def test_a_refusal_names_the_line(self):
        with self.assertRaisesRegex(reknit.ConversionError, r"test_jax.py:\d+: cannot convert"):
            reknit.convert(lambda x: jax.numpy.linalg.eigh(x)[0], normal(3, 3), self.output)

    def test_a_closure_has_no_names(self):
        with self.assertRaisesRegex(reknit.ExportError, "params"):
            reknit.export(lambda x: MODEL.apply(FIRST, x), X, self.graph, weights=False)
