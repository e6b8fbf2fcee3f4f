import keras
import reknit
import tensorflow as tf
from keras import layers
from support import Case, normal
from test_keras import X, network


class TensorFlow(Case):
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

    def test_a_scan_with_a_complex_variable(self):
        decay, x = tf.Variable(tf.complex(normal(3), normal(3) + 1) / 2), normal(4, 3)

        @tf.function
        def recur(x):
            states = tf.scan(lambda state, step: state * decay + step, tf.cast(x, tf.complex64))
            return tf.math.imag(states)

        reknit.convert(recur, x, self.output)
        self.assert_computes([x], recur(x))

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
        options = {"quantize": "int16x8", "calibration": iter([named])}
        reknit.convert(self.folder / "saved", named, self.output, **options)
        runner = self.load().get_signature_runner("serve")
        self.assert_gives(named, {"output_0": model(named)}, runner, tolerance=0.02)

    def test_a_saved_model_keeps_all_its_signatures_and_their_variable(self):
        class Meter(tf.Module):
            def __init__(self):
                self.total, self.w = tf.Variable([1.0, 2.0]), tf.Variable(normal(2, 3))

            @tf.function(input_signature=[tf.TensorSpec([None, 2], name="rows")], autograph=False)
            def add(self, rows):
                return {"total": self.total.assign_add(tf.reduce_sum(rows, 0))}

            @tf.function(input_signature=[tf.TensorSpec([1, 2], name="x")], autograph=False)
            def read(self, x):
                return {"y": (x * self.total) @ self.w}

        meter, rows, x = Meter(), normal(3, 2), normal(1, 2, seed=1)
        tf.saved_model.save(meter, self.folder / "saved", {"add": meter.add, "read": meter.read})
        loaded = tf.saved_model.load(self.folder / "saved")
        for model in (loaded, self.folder / "saved"):
            reknit.convert(model, path=self.output)
            self.assertEqual(
                self.signatures(), {"add": [["rows"], ["total"]], "read": [["x"], ["y"]]}
            )
            run, total = self.load().get_signature_runner, [1, 2] + rows.sum(0)
            self.assert_gives({"rows": rows}, {"total": total}, run("add"))
            self.assert_gives({"x": x}, {"y": x * total @ normal(2, 3)}, run("read"))
        self.assertEqual(loaded.total.numpy().tolist(), [1, 2])

    def test_a_saved_model_with_a_loop_keeps_its_dynamic_batch(self):
        model = keras.Sequential(
            [keras.Input((5, 2), name="steps"), layers.LSTM(4), layers.Dense(3)]
        )
        model.export(self.folder / "saved", verbose=False)
        reknit.convert(self.folder / "saved", self.output)
        x, run = normal(3, 5, 2), self.load().get_signature_runner("serving_default")
        self.assert_gives({"steps": x}, {"output_0": model(x)}, run)

    def test_a_refusal_names_the_line(self):
        w = tf.Variable(normal(3, 3))

        def model(x):
            return tf.linalg.cholesky(x @ w)

        line = model.__code__.co_firstlineno + 1
        module = type("Model", (tf.Module,), {"__call__": staticmethod(model)})()
        with self.assertRaisesRegex(reknit.ConversionError, "`tf.Cholesky`") as caught:
            reknit.convert(module, normal(3, 3), self.output)
        self.assertIn(reknit.Frame(__file__, line), caught.exception.diagnostics[0].origin)

    def test_a_function_has_names_and_keywords(self):
        w, x, shift = tf.constant(normal(20, 20)), normal(1, 20), normal(20)
        function = tf.function(lambda x, shift: {"y": x @ w + shift}, autograph=False)
        options = {"example_kwargs": {"shift": shift}, "dynamic": {"x": {0: "batch"}}}
        reknit.convert(function, x, self.output, **options)
        x = normal(3, 20)
        self.assert_gives({"x": x, "shift": shift}, function(x, shift))
