//! A pass on the whole module costs an edit only that one pass.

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
