//! `.pt2` files as the input of each command.

use safetensors::Dtype;

use crate::project::{Project, Weight, safetensors};

/// An embedding `table`, a `head` that shares its weight, and a layer `spare` that is never called.
fn project() -> Project {
    let project = Project::empty();
    project.write_bytes("net.bin", include_bytes!("../../../../fixtures/torch/effects/names.pt2"));
    project
}

/// The line of the fixture's script that holds `text`.
fn line_with(text: &str) -> String {
    let script = include_str!("../../../../fixtures/torch/cases/effects.py");
    format!("cases/effects.py:{}", script.lines().position(|line| line.contains(text)).unwrap() + 1)
}

#[test]
fn inputs_and_outputs_have_the_names_of_forward() {
    let text = project().run("opt net.bin").stdout;
    let names: Vec<_> =
        text.split("index_path = [\"").skip(1).filter_map(|it| it.split('"').next()).collect();
    assert_eq!(names, ["tokenIds", "gain", "logits", "parts.0", "parts.1"]);
}

#[test]
fn a_line_that_calls_a_layer_has_its_ops() {
    let run =
        project().run(&format!("explain net.bin --source {}", line_with("self.table(tokenIds)")));
    assert!(
        run.stdout.contains("1 embedding, 1 mul") && run.stdout.contains("tfl.embedding_lookup"),
        "{}",
        run.stdout
    );
    assert_eq!(project().run("verify net.bin").status, 0);
}

#[test]
fn a_checkpoint_binds_by_the_names_of_the_state_dict() {
    let (table, bias): (Weight, Weight) =
        (("table.weight", &[5, 3], &[0.5; 15]), ("head.bias", &[5], &[1.0, 2.0, 3.0, 4.0, 5.0]));
    let project = project();
    let build = |weights: &[Weight]| {
        project.write_bytes("new.safetensors", &safetensors(Dtype::BF16, weights, &[]));
        project.run("build net.bin --weights new.safetensors -o net.mlir")
    };
    assert_eq!(build(&[table, bias, ("spare.bias", &[2], &[0.0; 2])]).status, 0);
    let text = String::from_utf8(project.read("net.mlir")).unwrap();
    assert!(
        text.contains("[1.000000e+00, 2.000000e+00, 3.000000e+00, 4.000000e+00, 5.000000e+00]"),
        "{text}"
    );
    assert!(build(&[table]).stderr.contains("has no `head.bias`"));
    assert!(
        build(&[table, bias, ("tail.bias", &[2], &[0.0; 2])])
            .stderr
            .contains("does not have: `tail.bias`")
    );
}

#[test]
fn a_recipe_names_a_layer_by_its_path_or_by_its_classes() {
    let project = project();
    let outputs = ["table", "Named/Embedding_table", "head"].map(|name| {
        project
            .write("recipe.toml", &format!("[[layers]]\nname = '{name}'\nprecision = 'dynamic'"));
        let run = project.run("build net.bin --recipe recipe.toml");
        assert_eq!(run.status, 0, "{}", run.stderr);
        project.read("net.tflite")
    });
    assert!(outputs[0] == outputs[1] && outputs[0] != outputs[2]);
}

#[test]
fn all_ops_that_do_not_convert_are_named_with_the_users_lines() {
    let project = Project::empty();
    project
        .write_bytes("net.pt2", include_bytes!("../../../../fixtures/torch/effects/refused.pt2"));
    let said = project.run("build net.pt2").stderr;
    let errors: Vec<_> = said.split("error: ").skip(1).collect();
    let expected = [
        ("aten.det", "det()"),
        ("aten.batch_norm", "self.norm(x)"),
        ("aten.dropout", "train=True"),
    ];
    assert_eq!(errors.len(), expected.len(), "{said}");
    for (op, line) in expected {
        assert!(errors.iter().any(|it| it.contains(op) && it.contains(&line_with(line))), "{said}");
    }
}
