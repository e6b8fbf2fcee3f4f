//! The passes of `opt` are memoized like those of a build.

use reknit_compiler::{Compiler, Printing};

fn text(edited: &str) -> String {
    let function = |name: &str, op: &str| {
        format!(
            "func.func @{name}(%x: tensor<3xf32>) -> tensor<3xf32> {{\n  \
             %0 = \"tf.{op}\"(%x) : (tensor<3xf32>) -> tensor<3xf32>\n  \
             return %0 : tensor<3xf32>\n}}\n"
        )
    };
    function("a", "Sin") + &function("b", edited) + &function("c", "Tanh")
}

/// The functions that a pass runs on after an edit to `@b`, by each pass.
fn reruns(passes: &[&str]) -> Vec<String> {
    let schedule = passes.iter().flat_map(|it| reknit_opt::parse_pass(it, "").unwrap()).collect();
    let opt = |compiler: &mut Compiler, text: String| {
        compiler.load(text.as_bytes()).unwrap();
        compiler.opt(&schedule, Printing::default(), "").text.unwrap()
    };
    let mut compiler = Compiler::default();
    opt(&mut compiler, text("Cos"));
    assert_eq!(opt(&mut compiler, text("Exp")), opt(&mut Compiler::default(), text("Exp")));
    compiler.passes_run().iter().map(|it| format!("{} {}", it.pass, it.function)).collect()
}

#[test]
fn each_pass_on_functions_reruns_for_the_edited_one_alone() {
    let is_local =
        |it: &&reknit_rewrite::Pass| !matches!(it.action, reknit_rewrite::Action::Module(_));
    for pass in reknit_opt::passes().filter(is_local) {
        let runs = reruns(&[pass.name]);
        assert!(!runs.is_empty() && runs.iter().all(|it| it.ends_with(" b")), "{runs:?}");
    }
}

#[test]
fn a_pass_on_the_module_spreads_no_edit() {
    let runs = reruns(&["tf-tensor-list-ops-decomposition", "tfrt-test-cost-analysis"]);
    let later: Vec<_> = runs.iter().filter(|it| it.starts_with("tfrt")).collect();
    assert_eq!(later, ["tfrt-test-cost-analysis b"]);
}
