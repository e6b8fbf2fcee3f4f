from unittest import mock

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import reknit
from flax.traverse_util import flatten_dict
from support import Case, normal

MODEL = nn.Sequential([nn.Conv(4, (3, 3)), nn.gelu, nn.LayerNorm(), nn.Dense(3)])
X = normal(1, 6, 6, 2)
FIRST, SECOND = (MODEL.init(jax.random.key(seed), X) for seed in range(2))


class Jax(Case):
    def test_an_export_spells_a_call_stack_once_for_all_its_ops(self):
        def layers(x):
            for at in range(50):
                with jax.named_scope(f"layer_{at}"):
                    x = jnp.tanh(x)
            return x

        reknit.export(layers, normal(2), self.folder / "model.mlir")
        text = (self.folder / "model.mlir").read_text()
        self.assertIn("layer_49", text)
        self.assertIn(text.count("test_jax.py"), range(1, 10))

    def test_the_manual(self):
        self.run_examples("docs/conversion.md", 0, jax=jax, model=MODEL, variables=FIRST, example=X)
        reknit.convert(self.graph, self.output)
        self.assert_computes([X], MODEL.apply(FIRST, X))
        self.run_examples("docs/jax-keras.md", 0, model=MODEL, variables=FIRST, example=X)
        self.assert_computes([X], MODEL.apply(FIRST, X))
        self.run_examples("docs/jax-keras.md", 1, model=MODEL, variables=FIRST, example=X)
        batch = normal(3, 6, 6, 2)
        self.assert_gives({"image": batch}, {"output_0": MODEL.apply(FIRST, batch)})

    def test_a_closure(self):
        reknit.convert(lambda x: MODEL.apply(FIRST, x), X, self.output)
        self.assert_computes([X], MODEL.apply(FIRST, X))

    def test_complex_params(self):
        def filtered(params, x):
            return jnp.fft.irfft(jnp.fft.rfft(x) * params["gains"] * params["turn"])

        params = {"gains": normal(4) * (1 + 2j), "turn": np.full(4, 1j, np.complex64)}
        x = normal(2, 6)
        reknit.convert(filtered, x, self.output, params=params)
        self.assert_computes([x], filtered(params, x))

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

    def test_a_checkpoint_that_lacks_a_whole_tree_is_refused(self):
        model = nn.Sequential([nn.Dense(3), nn.BatchNorm(use_running_average=True)])
        trees = model.init(jax.random.key(0), X)
        np.savez(self.folder / "w.npz", **flatten_dict({"params": trees["params"]}, sep="/"))

        def predict(params, stats, x):
            return model.apply({"params": params, "batch_stats": stats}, x)

        lowered = jax.jit(predict).lower(trees["params"], trees["batch_stats"], X)
        self.graph.write_text(lowered.as_text(debug_info=True))
        with self.assert_refused(r"has no `stats\['layers_1'\]\['mean'\]`"):
            reknit.convert(self.graph, weights=self.folder / "w.npz")
        reknit.export(model.apply, X, self.graph, params=trees, weights=False)
        with self.assert_refused("has no `batch_stats.layers_1.mean`"):
            reknit.convert(self.graph, weights=self.folder / "w.npz")

    def test_convert_takes_the_weights_of_a_checkpoint(self):
        np.savez(self.folder / "w.npz", **flatten_dict(SECOND, sep="/"))
        reknit.convert(MODEL.apply, X, self.output, params=FIRST, weights=self.folder / "w.npz")
        self.assert_computes([X], MODEL.apply(SECOND, X))

    def test_weights_reach_the_compiler_as_bytes(self):
        w, sizes, build = normal(200, 200), [], reknit._process.Compiler.build

        def measured(compiler, source, flags):
            sizes.append(source.stat().st_size)
            return build(compiler, source, flags)

        with mock.patch("reknit._process.Compiler.build", measured):
            reknit.convert(lambda x: x @ w, w[:1], self.output)
            reknit.convert(lambda p, x: x @ p, w[:1], self.output, params=w)
        self.assertEqual([it < w.nbytes / 10 for it in sizes], [True, True])
        self.assert_computes([w[:1]], w[:1] @ w)

    def test_layers_are_named_after_the_function(self):
        reknit.convert(MODEL.apply, X, self.output, params=FIRST)
        names = [it["name"] for it in self.load().get_tensor_details()]
        self.assertIn("jit(apply)/Sequential/layers_0/conv_general_dilated", names)


class Signatures(Case):
    def test_names_and_keywords(self):
        def model(left, pair, *, scale, is_doubled):
            total = (left + pair["b"]) * scale * (2 if is_doubled else 1)
            return {"total": total, "parts": [pair["a"] - left, -left]}, left * 3

        left, a, b, scale = (normal(2, seed=it) for it in range(4))
        args, kwargs = (left, {"b": b, "a": a}), {"scale": scale, "is_doubled": True}
        reknit.convert(model, args, self.output, example_kwargs=kwargs)
        self.assert_names(["left", "a", "b", "scale"], ["parts.0", "parts.1", "total", "output_3"])
        self.assert_gives(
            {"left": left, "a": a, "b": b, "scale": scale},
            {"total": (left + b) * scale * 2, "parts.0": a - left, "parts.1": -left}
            | {"output_3": left * 3},
        )

    def test_a_dynamic_batch_from_an_example_of_one(self):
        def model(params, image):
            return MODEL.apply(params, image).mean((1, 2))

        reknit.convert(model, X, self.output, params=FIRST, dynamic={"image": {0: "batch"}})
        for batch in (1, 3):
            x = normal(batch, 6, 6, 2)
            self.assert_gives({"image": x}, {"output_0": model(FIRST, x)})

    def test_a_flax_module_with_a_dynamic_image_size(self):
        class Net(nn.Module):
            @nn.compact
            def __call__(self, image):
                return nn.Conv(4, (3, 3), strides=2)(image)

        params, x = Net().init(jax.random.key(0), X), normal(1, 9, 12, 2)
        dynamic = {"image": {1: "rows", 2: "columns"}}
        reknit.convert(Net().apply, X, self.output, params=params, dynamic=dynamic)
        self.assert_gives({"image": x}, {"output_0": Net().apply(params, x)})

    def test_equal_names_are_equal_sizes(self):
        table = normal(11, 8)

        def model(ids, mask):
            x = jnp.asarray(table)[ids]
            scores = jnp.where(mask[:, None] > 0, x @ x.swapaxes(1, 2), -1e9)
            return jax.nn.softmax(scores) @ x

        axes, ids = {0: "batch", 1: "length"}, np.arange(21, dtype=np.int32).reshape(3, 7) % 11
        example = ids[:1, :4], ids[:1, :4] % 3
        reknit.convert(model, example, self.output, dynamic={"ids": axes, "input_1": axes})
        self.assert_gives({"ids": ids, "mask": ids % 3}, {"output_0": model(ids, ids % 3)})
        with self.assertRaisesRegex(reknit.ExportError, "`n` is 4 .* but 1 elsewhere"):
            reknit.convert(model, example, self.output, dynamic={"ids": {0: "n", 1: "n"}})
        with self.assertRaisesRegex(reknit.ExportError, "the inputs are `ids`, `mask`"):
            reknit.convert(model, example, self.output, dynamic={"id": axes})

    def test_symbolic_sizes_beside_params(self):
        spec = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("b"), 4), "float32")
        params, x = {"w1": normal(4, 4), "w2": normal(4, 4, seed=1)}, normal(3, 4, seed=2)

        def model(p, x):
            return jax.nn.relu(x @ p["w1"]) @ p["w2"]

        reknit.convert(model, spec, self.output, params=params)
        self.assert_gives({"x": x}, {"output_0": model(params, x)})
        reknit.convert(lambda x: model(params, x), spec, self.output)
        self.assert_gives({"x": x}, {"output_0": model(params, x)})
        reknit.convert(model, spec, self.output, params=params, input_shapes={"x": (3, 4)})
        self.assert_computes([x], model(params, x))

    def test_channels_last(self):
        kernel, x = normal(4, 3, 3, 3), normal(1, 3, 6, 5)

        def model(image):
            return {"map": jax.lax.conv(image, kernel, (1, 1), "VALID")}

        given, last = [x.transpose(0, 2, 3, 1)], model(x)["map"].transpose(0, 2, 3, 1)
        self.assertEqual(
            reknit.convert(model, x, self.output, channels_last=["image", "map"]).ops, 1
        )
        self.assert_computes(given, last)
        reknit.export(model, x, self.graph, channels_last=["input_0", "output_0"])
        self.assertEqual(reknit.convert(self.graph).ops, 1)
        self.assert_computes(given, last)
        options = {"quantize": "int8", "calibration": [x, -x], "channels_last": ["image", "map"]}
        reknit.convert(model, x, self.output, **options)
        self.assert_computes(given, last, tolerance=0.02)

    def test_entries_store_a_weight_once(self):
        params, x, y = {"w": normal(64, 48)}, normal(1, 64), normal(2, 48)
        entries = {
            "encode": reknit.Entry(lambda p, x: jnp.tanh(x @ p["w"]), x, params=params),
            "again": reknit.Entry(lambda x: jax.nn.relu(x @ params["w"]), x),
            "other": reknit.Entry(lambda p, y: jax.nn.relu(y * p["w"]), y, params={"w": y[0]}),
        }
        self.assertLess(reknit.convert(entries, path=self.output).bytes, 1.5 * params["w"].nbytes)
        run = self.load().get_signature_runner
        self.assert_gives({"x": x}, {"output_0": np.tanh(x @ params["w"])}, run("encode"))
        self.assert_gives({"x": x}, {"output_0": np.maximum(x @ params["w"], 0)}, run("again"))
        self.assert_gives({"y": y}, {"output_0": np.maximum(y * y[0], 0)}, run("other"))
        with self.assertRaisesRegex(reknit.ExportError, "several weights are named `w`"):
            reknit.export(entries, path=self.graph, weights=False)

    def test_each_entry_has_its_samples(self):
        w, x, y = normal(4, 4), normal(1, 4), 50 * normal(2, 4)
        entries = {
            "small": reknit.Entry(lambda x: x @ w, x, calibration=[x, -x]),
            "large": reknit.Entry(lambda x: x @ w, y, calibration=[{"x": y}, {"x": -y}]),
        }
        reknit.convert(entries, path=self.output, quantize="int8")
        run = self.load().get_signature_runner
        self.assert_gives({"x": x}, {"output_0": x @ w}, run("small"), tolerance=0.02)
        self.assert_gives({"x": y}, {"output_0": y @ w}, run("large"), tolerance=0.02)


class Checks(Case):
    def test_a_model_that_is_traced_otherwise_than_it_runs_is_refused(self):
        def model(x):
            return {"y": x * (1.01 if isinstance(x, jax.core.Tracer) else 1)}

        for options in ({}, {"quantize": "int8", "calibration": [X]}):
            with self.assert_refused("^the converted model's `y` has .* off by 1.0e-2"):
                reknit.convert(model, X, self.output, **options)
        reknit.convert(model, X, self.output, check=False)
        self.assert_computes([X], X * 1.01)

    def test_what_is_not_finite_is_compared_too(self):
        x = np.float32([-1, 0, 4])
        reknit.convert(jnp.log, x, self.output)
        with self.assert_refused("should have NaN"):
            reknit.convert(
                lambda x: jnp.sqrt(abs(x) if isinstance(x, jax.core.Tracer) else x), x, self.output
            )

    def test_terms_that_cancel_raise_no_alarm(self):
        x = normal(1, 4096) + 100
        with self.assertWarnsRegex(reknit.ConversionWarning, "the last bit of a float"):
            reknit.convert(lambda x: (x - x.mean()).sum(), x, self.output)
