import keras
import numpy as np
import reknit
import tensorflow as tf
from keras import layers
from support import Case, normal


def network(seed):
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    stack = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.ReLU(), layers.Dropout(0.5)]
    return keras.Sequential([keras.Input((6, 6, 2)), *stack, layers.Flatten(), layers.Dense(3)])


X = normal(1, 6, 6, 2)


class Keras(Case):
    def test_convert(self):
        model = network(0)
        reknit.convert(model, X, self.output)
        self.assert_computes([X], model(X))

    def test_the_manual(self):
        stack = [layers.Conv2D(2, 3, strides=8), layers.GlobalMaxPool2D()]
        model, x = keras.Sequential([keras.Input((224, 224, 3)), *stack]), normal(1, 224, 224, 3)
        model.export(self.folder / "saved_model", verbose=False)
        for numbers in ([0], [0, 1]):
            names = self.run_examples("docs/tensorflow.md", *numbers, model=model)
            if "text" in names:
                self.graph.write_text(names["text"])
            reknit.convert(self.graph, self.output)
            self.assert_computes([x], model(x))

    def test_the_manual_keeps_the_scales_of_quantization_aware_training(self):
        kernel, x = tf.Variable(normal(3, 3, 3, 2) / 8), normal(1, 224, 224, 3)
        rounded = tf.quantization.fake_quant_with_min_max_args

        def model(image, training=False):
            weights = rounded(kernel, -1, 1, narrow_range=True)
            return rounded(tf.nn.conv2d(rounded(image), weights, 8, "VALID"))

        model = tf.autograph.experimental.do_not_convert(model)
        self.run_examples("docs/tensorflow.md", 0, model=model)
        text = reknit.convert(self.graph, self.folder / "final.mlir").path.read_text()
        self.assertRegex(text, r'"tfl.conv_2d".*-> tensor<1x28x28x2x!quant.uniform<i8')
        reknit.convert(self.graph, self.output)
        self.assert_computes([x], model(x), tolerance=0.02)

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

    def test_a_saved_model(self):
        model = network(0)
        model.export(self.folder / "saved", verbose=False)
        loaded = tf.saved_model.load(self.folder / "saved")
        reknit.convert(loaded.signatures["serving_default"], X, self.output)
        self.assert_computes([X], model(X))

    def test_a_saved_model_with_two_inputs(self):
        a, b = keras.Input((2,), name="a"), keras.Input((2,), name="b")
        model = keras.Model({"a": a, "b": b}, layers.Dense(3)(a - b))
        model.export(self.folder / "saved", verbose=False)
        named = {"b": normal(1, 2), "a": normal(1, 2, seed=1)}
        reknit.convert(tf.saved_model.load(self.folder / "saved"), named, self.output)
        self.assert_computes([named["a"], named["b"]], model(named))

    def test_state_is_refused(self):
        model = keras.Sequential([layers.LSTM(2, stateful=True)])
        with self.assertRaisesRegex(reknit.ExportError, "the same again"):
            reknit.export(model, normal(1, 3, 2), self.graph)
