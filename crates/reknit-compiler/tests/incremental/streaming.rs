//! An output that is too large to hold is computed as it is written.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use reknit_compiler::{
    Checkpoint, CheckpointScope, Compiler, Format, MaxHeld, Output, Precision, Saved,
};
use reknit_tensor::{DType, Error, Tensor};

/// Two signatures that share their weights.
const MODEL: &str = "!x = tensor<1x256xf32>\n!w = tensor<256x256xf32>
    func.func @main(%x: !x) -> !x {
      %w = stablehlo.constant dense_resource<w> : !w
      %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [1] : (!x, !w) -> !x
      return %y : !x
    }
    func.func @other(%x: !x) -> !x {
      %w = stablehlo.constant dense_resource<w> : !w
      %t = stablehlo.tanh %x : !x
      %y = stablehlo.dot_general %t, %w, contracting_dims = [1] x [1] : (!x, !w) -> !x
      return %y : !x
    }";

fn weights(seed: usize) -> Saved {
    let values = (0..1 << 16).map(|at| ((at * seed) as f64).sin()).collect();
    Tensor::from_floats(DType::BF16, &[256, 256], values).into()
}

fn build(compiler: &mut Compiler, weights: Saved) -> Output {
    compiler.load(MODEL.as_bytes()).unwrap();
    let (file, arrays) = (String::new(), vec![("w".to_owned(), weights)]);
    let scope = CheckpointScope::ThisModel;
    compiler.bind(Some(Checkpoint { file, arrays, scope, is_partial: false }));
    let build = compiler.build(Format::Tflite, &()).unwrap();
    build.output.unwrap_or_else(|| panic!("{:?}", build.diagnostics))
}

fn deferred(output: &Output) -> usize {
    output.pieces().filter(|piece| piece.deferred().is_some()).count()
}

#[test]
fn deferred_weights_give_the_bytes_of_held_ones() {
    for precision in [None, Some(Precision::Dynamic), Some(Precision::Int4)] {
        let [mut holding, mut streaming] = [Compiler::default(), Compiler::default()];
        holding.settings.quantization.precision = precision;
        streaming.settings = holding.settings.clone();
        streaming.settings.max_held = MaxHeld(0);
        for seed in [1, 2] {
            let outputs = [&mut holding, &mut streaming].map(|it| build(it, weights(seed)));
            assert_eq!(outputs.each_ref().map(deferred), [0, 1], "{precision:?}");
            let [held, streamed] = outputs.map(|output| {
                let mut bytes = Vec::new();
                output.write_to(&mut bytes).unwrap();
                assert_eq!(bytes.len() as u64, output.size());
                bytes
            });
            assert!(held == streamed, "{precision:?}");
        }
    }
}

#[test]
fn a_checkpoint_that_changes_before_the_write_fails_it() {
    let (saved, has_changed) = (weights(1), Arc::new(AtomicBool::new(false)));
    let (read, flag) = (saved.read.clone(), has_changed.clone());
    let read = Arc::new(move |range| match flag.load(Ordering::Relaxed) {
        true => Err(Error("it was saved anew".to_owned())),
        false => read(range),
    });
    let mut compiler = Compiler::default();
    compiler.settings.max_held = MaxHeld(0);
    let output = build(&mut compiler, Saved { read, ..saved });
    has_changed.store(true, Ordering::Relaxed);
    assert_eq!(output.write_to(&mut Vec::new()).unwrap_err().to_string(), "it was saved anew");
}
