//! A pass on the whole module costs an edit only that one pass.

use reknit_compiler::{Compiler, Definitions, Format};

use crate::session::Session;

/// Two entries that read one variable. The second applies `op`.
fn saved_model(weight: f32, op: &str) -> String {
    let entry = |name: &str, op: &str| {
        format!(
            r#"func.func @{name}(%x: !t, %w: !h {{tf_saved_model.bound_input = @w}}) -> !t {{
  %0 = "tf.ReadVariableOp"(%w) : (!h) -> !t
  %1 = "tf.{op}"(%x, %0) : (!t, !t) -> !t
  return %1 : !t
}}
"#
        )
    };
    let global = format!(
        r#"!t = tensor<2xf32>
!h = tensor<!tf_type.resource<!t>>
"tf_saved_model.global_tensor"() {{is_mutable, sym_name = "w", type = !t, value = dense<[{weight:?}, 9.0]> : !t}} : () -> ()
"#
    );
    global + &entry("first", "Mul") + &entry("second", op)
}

#[test]
fn a_new_value_of_a_variable_runs_no_pass() {
    let (mut session, first) = Session::start(&saved_model(2.0, "Sub"));
    let built = session.save(&saved_model(3.0, "Sub"));
    assert_eq!(built.work.passes_run, []);
    assert!(built.bytes != first.bytes);
}

#[test]
fn an_edit_to_one_entry_runs_no_later_pass_on_another() {
    let (mut session, _) = Session::start(&saved_model(2.0, "Sub"));
    let built = session.save(&saved_model(2.0, "AddV2"));
    let others = built.work.passes_run.iter().filter(|it| it.function == "first");
    assert_eq!(others.map(|it| it.pass).collect::<Vec<_>>(), ["resolve-tf-variables"]);
}

#[test]
fn a_new_definition_runs_passes_only_where_it_is_used() {
    let entry = |name: &str| {
        format!(
            "func.func @{name}(%x: !t) -> !t {{
               %0 = \"tf.{name}\"(%x) : (!t) -> !t
               return %0 : !t
             }}\n"
        )
    };
    let definition = |name: &str, op: &str| {
        format!(
            "tfr.func @tf__{name}(%x: !tfr.tensor) -> !tfr.tensor {{
               %0 = tfr.call @tf__{op}(%x) : (!tfr.tensor) -> !tfr.tensor
               tfr.return %0 : !tfr.tensor
             }}\n"
        )
    };
    let model = format!("!t = tensor<2xf32>\n{}{}", entry("First"), entry("Second"));
    let build = |compiler: &mut Compiler, op: &str| {
        let text = definition("first", "tanh") + &definition("second", op);
        compiler.define(Some(Definitions::parse("ops.mlir", &text).unwrap()));
        compiler.load(model.as_bytes()).unwrap();
        let build = compiler.build(Format::Tflite, &()).unwrap();
        (build.output.unwrap().pieces().collect::<Vec<_>>(), build.work.passes_run)
    };
    let mut compiler = Compiler::default();
    let (old, _) = build(&mut compiler, "sin");
    let (new, runs) = build(&mut compiler, "cos");
    assert!(new != old && new == build(&mut Compiler::default(), "cos").0);
    let others = runs.iter().filter(|it| it.function == "First");
    assert_eq!(others.map(|it| it.pass).collect::<Vec<_>>(), ["resolve-tf-variables"]);
}
