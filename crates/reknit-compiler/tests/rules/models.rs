//! Whole exports, against the results of the framework that made them.

use reknit_compiler::Format;
use reknit_tensor::Tensor;

use crate::{
    fixtures,
    litert::{self, Model},
    numbers,
    program::{Program, build, compiler},
    workspace,
};

/// Each model, the most ops that it may have, and its tolerance as a share of an output's range.
pub(crate) const MODELS: [(&str, usize, f64); 8] = [
    ("jax_cnn", 37, 1e-4),
    ("jax_squeeze_excite", 5, 1e-4),
    ("keras_attention", 54, 1e-4),
    ("keras_lstm", 47, 1e-4),
    ("keras_unet", 16, 1e-4),
    // Integer kernels round unlike the framework. The stock converter's file is 2.2% off too.
    ("torch_cnn_qdq", 16, 3e-2),
    ("torch_cnn_resource", 13, 1e-4),
    ("torch_minilm", 112, 1e-4),
];

/// A folder of `fixtures/models`.
pub(crate) struct Export {
    pub(crate) text: String,
    pub(crate) inputs: Vec<Tensor>,
    /// What the framework gave for the inputs.
    pub(crate) expected: Vec<Tensor>,
}

impl Export {
    pub(crate) fn load(name: &str) -> Export {
        let folder = workspace().join("fixtures/models").join(name);
        Export {
            text: std::fs::read_to_string(folder.join("model.mlir")).unwrap(),
            inputs: litert::load(&folder.join("inputs.npz"), "input"),
            expected: litert::load(&folder.join("expected.npz"), "output"),
        }
    }
}

pub(crate) fn models_match_their_frameworks() {
    for folder in fixtures("models") {
        let row = MODELS.into_iter().find(|(name, ..)| folder.ends_with(name));
        let (name, max_ops, share) = row.unwrap_or_else(|| panic!("{folder:?} is not in `MODELS`"));
        let Export { text, inputs, expected } = Export::load(name);
        let compiler = compiler(&text);
        let ops = Program::parse(&build(&compiler, Format::Mlir).unwrap()).unwrap().ops();
        let count = ops.split(' ').count();
        assert!(count <= max_ops, "{name} has {count} ops, not at most {max_ops}: {ops}");

        let model = Model::new(&build(&compiler, Format::Tflite).unwrap());
        let runs =
            [("LiteRT", model.run(0, &inputs)), ("XNNPACK", model.run_delegated(0, &inputs))];
        for (runtime, actual) in runs {
            let actual = actual.unwrap_or_else(|error| panic!("{name}, {runtime}: {error}"));
            assert_eq!(actual.len(), expected.len(), "{name}");
            for (at, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
                numbers::compare(actual, expected, share * numbers::range(expected))
                    .unwrap_or_else(|error| panic!("{name}, {runtime}: output {at} {error}"));
            }
        }
    }
}
