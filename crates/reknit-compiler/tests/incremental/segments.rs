//! In a long function, an edit runs the passes only on the ops near it.
//!
//! What ran is told by salsa's own events: each [`reknit_compiler::PassRun`] is a query that it executed.

use reknit_compiler::{Call, Compiler, Format, SegmentSize, Subject};

use crate::{
    model::{self, Function, Step, Values, Weight},
    session::{Built, Session},
};

const LAYERS: usize = 30;
/// A little more than a layer.
const SIZE: SegmentSize = SegmentSize(12);
const TYPE: &str = "tensor<1x32xf32>";

/// Thirty layers, no two of them alike. All use one mask, and the late ones the results of the early ones.
fn unlike_layers(function_of: impl Fn(usize) -> &'static str) -> String {
    let mut text = format!("func.func @main(%x0: {TYPE}, %mask: {TYPE}) -> {TYPE} {{\n");
    for n in 0..LAYERS {
        let weight = Weight::seeded(n).op(&[32, 32], &mut Vec::new());
        let (skipped, function) = (n.min(LAYERS - 1 - n), function_of(n));
        let ops = [
            format!("%w{n} = {weight}"),
            format!("%c{n} = stablehlo.constant dense<{n}.5> : {TYPE}"),
            format!("%z{n} = stablehlo.constant dense<0.0> : {TYPE}"),
            format!(
                "%d{n} = stablehlo.dot_general %x{n}, %w{n}, contracting_dims = [1] x [0] \
                 : ({TYPE}, tensor<32x32xf32>) -> {TYPE}"
            ),
            format!("%b{n} = stablehlo.add %d{n}, %c{n} : {TYPE}"),
            format!("%r{n} = stablehlo.maximum %b{n}, %z{n} : {TYPE}"),
            format!("%f{n} = stablehlo.{function} %r{n} : {TYPE}"),
            format!("%m{n} = stablehlo.multiply %f{n}, %mask : {TYPE}"),
            format!("%s{n} = stablehlo.subtract %m{n}, %x{skipped} : {TYPE}"),
            format!("%x{} = stablehlo.add %s{n}, %x{n} : {TYPE}", n + 1),
        ];
        text.extend(ops.map(|op| format!("  {op} loc(\"layer{n}\"(\"net.py\":{}:1))\n", n + 1)));
    }
    text + &format!("  return %x{LAYERS} : {TYPE}\n}}\n")
}

fn equal_layers(name: &str, count: usize, first_seed: usize) -> Function {
    Function::public(name, (first_seed..first_seed + count).flat_map(model::layer).collect())
}

impl Built {
    /// On how many segments the passes from StableHLO to builtin ops ran.
    fn segments_compiled(&self) -> usize {
        let runs = self.work.passes_run.iter().filter(|it| it.pass == "convert-hlo");
        runs.inspect(|it| assert_eq!(it.function, "", "a function was not cut")).count()
    }
}

#[test]
fn an_edit_in_one_layer_of_thirty_compiles_no_far_one() {
    let (mut session, cold) = Session::start_in_segments(&unlike_layers(|_| "tanh"), SIZE);
    assert!(cold.segments_compiled() >= LAYERS * 2 / 3);
    for edited in [0, 14, 29] {
        let built = session.save(&unlike_layers(|n| if n == edited { "sine" } else { "tanh" }));
        assert!(built.bytes != cold.bytes);
        assert!((1..=3).contains(&built.segments_compiled()), "{:?}", built.work.passes_run);
        // A far layer would have a product to convert, and a bias to fuse.
        let in_segments = built.work.passes_run.iter().filter(|it| it.function.is_empty());
        let visited: usize = in_segments.map(|it| it.ops_visited).sum();
        assert!(8 * visited < built.work.ops_to_visit, "{visited} of {}", built.work.ops_to_visit);
    }
}

#[test]
fn equal_layers_compile_once() {
    let compiled = |functions: &[Function]| {
        Session::start_in_segments(&model::text(functions), SIZE).1.segments_compiled()
    };
    let few = compiled(&[equal_layers("main", 12, 0)]);
    assert!(few <= 3);
    assert_eq!(compiled(&[equal_layers("main", 60, 0)]), few);
    assert_eq!(compiled(&[equal_layers("prefill", 12, 0), equal_layers("decode", 12, 20)]), few);
}

#[test]
fn a_layer_whose_weight_blocks_a_rule_differs_from_its_equals() {
    let mut main = equal_layers("main", 24, 0);
    let (mut session, first) = Session::start_in_segments(&model::text(&[main.clone()]), SIZE);
    let infinite = Weight(Values::StartingWith(f32::INFINITY), model::Spelling::Hex);
    main.steps[3 * 10 + 1] = Step::Binary("multiply", infinite);
    let built = session.save(&model::text(&[main]));
    assert_eq!(built.segments_compiled(), 1);
    assert!(built.bytes != first.bytes);
    let remarks = session.compiler.remarks();
    let blocked = remarks.iter().filter(|it| it.rule == "fuse-scale" && it.blocked.is_some());
    let mut lines: Vec<_> = blocked.map(|it| it.origin[0].line).collect();
    lines.dedup();
    assert_eq!(lines, [3 * 10 + 2]);
}

fn compiler(size: SegmentSize) -> Compiler {
    Session::start_in_segments(&unlike_layers(|_| "tanh"), size).0.compiler
}

#[test]
fn cuts_cost_no_op() {
    let ops = |size| compiler(size).build(Format::Tflite, &()).unwrap().output.unwrap().ops();
    for size in [1, 2, 3, 5, 12] {
        assert_eq!(ops(SegmentSize(size)), ops(SegmentSize(1000)), "in segments of {size}");
    }
}

#[test]
fn each_layer_is_explained_at_its_own_lines() {
    let compiler = compiler(SIZE);
    let survey = compiler.survey_whole(&()).unwrap();
    for line in 1..=LAYERS as u32 {
        let explanation = survey.explain(Subject::Source("net.py", line));
        let dense = explanation.became.iter().filter(|it| it.kind == "tfl.fully_connected");
        assert_eq!(Vec::from_iter(dense.map(|it| it.activation)), [Some("RELU")], "line {line}");
        let fusions = explanation.fired.iter().filter(|it| it.rule == "fuse-bias");
        assert_eq!(Vec::from_iter(fusions.map(|it| it.origin[0].line)), [line]);
    }
}

#[test]
fn verify_checks_each_pass_on_the_segments() {
    let report = compiler(SIZE).verify(Call::default(), None);
    assert_eq!(report.diagnostics, []);
    for pass in ["convert-hlo", "tfl-optimize"] {
        assert!(report.checks.iter().any(|it| it.pass == pass), "{pass} was not checked");
    }
}

#[test]
fn the_number_of_threads_changes_no_byte() {
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| Session::start_in_segments(&unlike_layers(|_| "tanh"), SIZE).1.bytes)
    };
    assert!(on(1) == on(2) && on(1) == on(7));
}
