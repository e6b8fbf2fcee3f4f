//! TensorFlow's weights are slots like any others, and its passes cost other models nothing.

use crate::{
    model::{self, Function, Weight},
    session::Session,
};

const IMAGE: &str = "tensor<1x4x4x32xf32>";
const FILTER: &str = "tensor<1x1x32x32xf32>";
const VECTOR: &str = "tensor<32xf32>";

/// The filter `%w0`, and the vectors `%w1` to `%w4`, before `ops`.
fn layer(seeds: [usize; 5], ops: &str) -> String {
    let constant = |(at, seed)| {
        let (shape, ty) = if at == 0 { (&[1, 1, 32, 32][..], FILTER) } else { (&[32][..], VECTOR) };
        let op = Weight::seeded(seed).op(shape, &mut Vec::new());
        let value = op.split_once(' ').unwrap().1;
        format!("%w{at} = \"tf.Const\"() <{{value = {value}}}> : () -> {ty}\n")
    };
    let constants: String = seeds.into_iter().enumerate().map(constant).collect();
    format!("func.func @main(%x: {IMAGE}) -> {IMAGE} {{\n{constants}{ops}\nreturn %y : {IMAGE}\n}}")
}

fn convolution(input: &str, filter: &str) -> String {
    format!(
        r#""tf.Conv2D"({input}, {filter}) <{{padding = "SAME", strides = [1, 1, 1, 1]}}>
           : ({IMAGE}, {FILTER}) -> {IMAGE}"#
    )
}

fn with_batch_norm() -> String {
    let moments = [VECTOR; 4].join(", ");
    format!(
        r#"%same = "tf.Identity"(%w0) : ({FILTER}) -> {FILTER}
           %c = {}
           %y, %rest:4 = "tf.FusedBatchNorm"(%c, %w1, %w2, %w3, %w4) <{{is_training = false}}>
             : ({IMAGE}, {moments}) -> ({IMAGE}, {moments})"#,
        convolution("%x", "%same")
    )
}

fn with_fake_quant() -> String {
    format!(
        r#"%min = "tf.Neg"(%w1) : ({VECTOR}) -> {VECTOR}
           %w = "tf.FakeQuantWithMinMaxVarsPerChannel"(%w0, %min, %w1) <{{narrow_range = true}}>
             : ({FILTER}, {VECTOR}, {VECTOR}) -> {FILTER}
           %q = "tf.FakeQuantWithMinMaxArgs"(%x) : ({IMAGE}) -> {IMAGE}
           %c = {}
           %b = "tf.BiasAdd"(%c, %w2) : ({IMAGE}, {VECTOR}) -> {IMAGE}
           %y = "tf.FakeQuantWithMinMaxArgs"(%b) : ({IMAGE}) -> {IMAGE}"#,
        convolution("%q", "%w")
    )
}

#[test]
fn a_new_weight_runs_no_pass() {
    for (ops, used) in [(with_batch_norm(), 5), (with_fake_quant(), 3)] {
        let mut seeds = [0, 1, 2, 3, 4];
        let (mut session, mut last) = Session::start(&layer(seeds, &ops));
        for at in 0..used {
            seeds[at] += 100;
            let built = session.save(&layer(seeds, &ops));
            assert_eq!(built.work.passes_run, [], "weight {at} of {ops}");
            assert_ne!(built.bytes, last.bytes);
            last = built;
        }
    }
}

#[test]
fn its_passes_come_and_go_with_its_ops() {
    let other = model::text(&[Function::public("main", model::layer(0))]);
    let converts_tf = |session: &Session| {
        let name = reknit_passes::import::tensorflow::CONVERT.name;
        session.compiler.remarks().iter().any(|remark| remark.pass == name)
    };
    let (mut session, built) = Session::start(&other);
    assert_eq!(built.work.passes_run.len(), crate::plain_passes());
    session.save(&layer([0, 1, 2, 3, 4], &with_batch_norm()));
    assert!(converts_tf(&session));
    let built = session.save(&other);
    assert_eq!(built.work.passes_run.len() + built.work.passes_reused, crate::plain_passes());
}
