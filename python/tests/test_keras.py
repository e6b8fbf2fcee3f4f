"""Keras on whichever backend `KERAS_BACKEND` names."""

import keras
import numpy as np
import reknit
from keras import layers
from support import Case, normal


def network(seed):
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    stack = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU(), layers.Dropout(0.5)]
    return keras.Sequential([keras.Input((6, 6, 2)), *stack, layers.Flatten(), layers.Dense(3)])


X = normal(1, 6, 6, 2)


class Keras(Case):
    def test_the_manual(self):
        model = network(0)
        self.run_examples("docs/jax-keras.md", 2, model=model, example=X)
        self.assert_computes([X], model(X))
        if keras.backend.backend() == "tensorflow":
            self.output.unlink()
            model.export(self.folder / "saved_model", verbose=False)
            self.run_examples("docs/jax-keras.md", 3)
            self.assertIn("serving_default", self.signatures())

    def test_convert(self):
        model = network(0)
        reknit.convert(model, X, self.output)
        self.assert_names(["input_0"], ["output_0"])
        self.assert_computes([X], model(X))

    def test_a_loop(self):
        model, x = keras.Sequential([layers.GRU(4), layers.Dense(3)]), normal(1, 5, 2)
        reknit.convert(model, x, self.output)
        self.assert_computes([x], model(x))

    def test_weights_by_their_paths(self):
        reknit.export(network(0), X, self.graph, weights=False)
        trained = network(1)
        np.savez(self.folder / "w.npz", **{it.path: it.numpy() for it in trained.weights})
        reknit.convert(self.graph, weights=self.folder / "w.npz")
        self.assert_computes([X], trained(X))

    def test_layers_name_the_inputs_and_outputs_and_keep_their_order(self):
        image, extra = keras.Input((3,), name="image"), keras.Input((3,), name="extra")
        sizes = {"zeta": 2, "alpha": 4, "mid": 3}
        outputs = [layers.Dense(size, name=name)(image - extra) for name, size in sizes.items()]
        model, a, b = keras.Model([image, extra], outputs), normal(1, 3), normal(1, 3, seed=1)
        expected = dict(zip(sizes, model([a, b]), strict=True))
        for example in ((a, b), ([a, b],), {"extra": b, "image": a}):
            reknit.convert(model, example, self.output)
            self.assert_gives({"image": a, "extra": b}, expected)
        reknit.convert(model, (a, b), self.output)
        self.assert_names(["image", "extra"], list(sizes))

    def test_keys_name_them_too(self):
        a, b = keras.Input((3,), name="a"), keras.Input((3,), name="b")
        model = keras.Model({"b": b, "a": a}, {"sum": a + b, "score": layers.Dense(2)(a - b)})
        given = {"b": normal(1, 3), "a": normal(1, 3, seed=1)}
        reknit.convert(model, given, self.output)
        self.assert_gives(given, model(given))

    def test_a_subclass_has_parameters_and_keywords(self):
        class Net(keras.Model):
            def __init__(self):
                super().__init__()
                self.dense, self.dropout = layers.Dense(2), layers.Dropout(0.5)

            def call(self, left, right, gain=1, training=None):
                return {"y": self.dropout(self.dense(left - right), training=training) * gain}

        model, a, b, gain = Net(), normal(1, 3), normal(1, 3, seed=1), normal(2)
        reknit.convert(model, (a, b), self.output, example_kwargs={"gain": gain})
        self.assert_gives({"left": a, "right": b, "gain": gain}, model(a, b, gain=gain))

    def test_a_dynamic_batch_and_image_size(self):
        stack = [layers.Conv2D(4, 3, activation="relu"), layers.GlobalAveragePooling2D()]
        model = keras.Sequential(
            [keras.Input((None, None, 2), name="image"), *stack, layers.Dense(3)]
        )
        reknit.convert(
            model, X, self.output, dynamic={"image": {0: "batch", 1: "rows", 2: "columns"}}
        )
        x = normal(3, 9, 7, 2)
        self.assert_gives({"image": x}, {"output_0": model(x)})

    def test_a_state_lasts_from_call_to_call(self):
        stack = [layers.LSTM(4, stateful=True, return_sequences=True), layers.GRU(3, stateful=True)]
        model = keras.Sequential([keras.Input((3, 2), batch_size=1, name="steps"), *stack])
        model(normal(1, 3, 2))
        reknit.convert(model, normal(1, 3, 2, seed=1), self.output)
        runner = self.load().get_signature_runner()
        for x in (normal(1, 3, 2, seed=it) for it in range(3)):
            self.assert_gives({"steps": x}, {"output_0": model(x)}, runner)

    def test_entries_share_a_layer(self):
        shared, x = layers.Dense(64), normal(1, 64)
        first, second = (keras.Sequential([shared, it]) for it in (layers.ReLU(), layers.Softmax()))
        entries = {"first": reknit.Entry(first, x), "second": reknit.Entry(second, x)}
        self.assertLess(reknit.convert(entries, path=self.output).bytes, 1.5 * 64 * 64 * 4)
        run = self.load().get_signature_runner
        self.assert_gives({"input_0": x}, {"output_0": first(x)}, run("first"))
        self.assert_gives({"input_0": x}, {"output_0": second(x)}, run("second"))
