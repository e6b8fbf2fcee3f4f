//! `--definitions`: the commands that take it, and what they say of a bad file.

use crate::project::Project;

pub(crate) const MODEL: &str = r#"func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tf.Mine"(%x) {T = f32, device = ""} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}"#;

/// A function whose `body` starts on its second line, takes `%0` and gives `%y`.
fn function(name: &str, body: &str) -> String {
    format!("tfr.func @tf__{name}(%0: T) -> T {{\n{body}\ntfr.return %y : T\n}}\n")
        .replace(" T", " !tfr.tensor")
        .replace("(T", "(!tfr.tensor")
}

/// `tf.Mine` as a chain of these ops.
pub(crate) fn definition(ops: &[&str]) -> String {
    let call = |(at, op): (usize, &&str)| {
        let result = if at + 1 == ops.len() { "y".to_owned() } else { (at + 1).to_string() };
        format!("%{result} = tfr.call @tf__{op}(%{at}) : (T) -> T\n")
    };
    function("mine", &ops.iter().enumerate().map(call).collect::<String>())
}

#[test]
fn the_refusal_of_an_op_tells_how_to_define_it() {
    let run = Project::with_model(MODEL).run("build model.mlir");
    assert_eq!(run.status, 1);
    assert!(run.stderr.contains("`--definitions`") && run.stderr.contains("`tfr.func @tf__mine`"));
}

#[test]
fn every_command_that_compiles_takes_them() {
    let project = Project::with_model(MODEL);
    project.write("ops.mlir", &definition(&["tanh", "neg", "neg"]));
    for (command, part) in
        [("build", "built"), ("check", "checked"), ("explain", "1 tanh"), ("verify", "convert-tf")]
    {
        let run = project.run(&format!("{command} model.mlir --definitions ops.mlir"));
        let said = run.stdout + &run.stderr;
        assert!(run.status == 0 && said.contains(part), "{command}: {said}");
    }
    let by_flag = project.read("model.tflite");
    project.write("reknit.toml", "definitions = 'ops.mlir'");
    for input in ["model.mlir", "model.tflite"] {
        assert_eq!(project.run(&format!("build {input} -o again.tflite")).status, 0);
        assert!(project.read("again.tflite") == by_flag, "{input}");
    }
}

#[test]
fn a_build_without_them_runs_no_pass_of_tfr() {
    let project = Project::with_model(&(definition(&["tanh"]) + MODEL));
    assert!(project.run("build model.mlir").stderr.contains("cannot convert `tf.Mine`"));
}

#[test]
fn a_bad_file_is_refused_with_a_place() {
    let mine = |body: &str| function("mine", body);
    let index = |name: &str, value: i64| format!("%{name} = arith.constant {value} : index\n");
    let repeat = |turns: i64, step: i64| {
        let bounds = index("from", 0) + &index("to", turns) + &index("by", step);
        let inside = "%b = tfr.call @tf__sin(%a) : (T) -> T\nscf.yield %b : T";
        mine(&format!(
            "{bounds}%y = scf.for %i = %from to %to step %by iter_args(%a = %0) -> T {{\n{inside}\n}}"
        ))
    };
    let itself = "%1 = \"tfr.cast\"(%0) : (T) -> tensor<4xf32>
        %2 = \"tf.Mine\"(%1) : (tensor<4xf32>) -> tensor<4xf32>
        %y = \"tfr.cast\"(%2) : (tensor<4xf32>) -> T";
    let twice = |level: usize| {
        let next = format!("tfr.call @tf__level{}", level + 1);
        function(
            &format!("level{level}"),
            &format!("%1 = {next}(%0) : (T) -> T\n%y = {next}(%1) : (T) -> T"),
        )
    };
    let tree = (0..15).map(twice).collect::<String>()
        + &function("level15", "%y = tfr.call @tf__sin(%0) : (T) -> T");
    let cases = [
        (definition(&["tahn"]), "ops.mlir:2:", "did you mean `tf__tanh`?"),
        (definition(&["mine"]), "ops.mlir:2:", "`@tf__mine` calls itself"),
        (
            definition(&["mul"]),
            "ops.mlir:2:",
            "too few arguments: `@tf__mul` is `(tensor, tensor) -> (tensor)`",
        ),
        (mine("%y = tfr.call @tf__sin(%0, %0) : (T, T) -> T"), "ops.mlir:2:", "too many arguments"),
        (mine("%y, %z = tfr.call @tf__sin(%0) : (T) -> (T, T)"), "ops.mlir:2:", "wrong results"),
        (
            mine("%y = tfr.call @tf__sum(%0, %0) {keep = true} : (T, T) -> T"),
            "ops.mlir:2:",
            "attribute `keep`",
        ),
        (mine("%y = tfr.call @tf__sin(%1) : (T) -> T"), "ops.mlir:2:", "`%1` is not defined"),
        (MODEL.to_owned(), "ops.mlir:1:", "may hold only `tfr.func`s"),
        (
            definition(&["sin"]).replace("(%0: ", "(%0: !tfr.tensor, %z: "),
            "model.mlir:2:",
            "it has 1 operands",
        ),
        (
            mine("%y = tfr.call @tf__mat_mul(%0, %0) : (T, T) -> T"),
            "ops.mlir:2)",
            "cannot multiply [4] by [4]",
        ),
        (
            definition(&["shape"]),
            "model.mlir:2:",
            "gives a `tensor<1xi32>` where a `tensor<4xf32>` is expected",
        ),
        (mine(itself), "model.mlir:2:", "use each other without end"),
        (repeat(1 << 60, 1), "ops.mlir:5)", "grows into more than"),
        (repeat(3, 0), "ops.mlir:5)", "must be positive"),
        (definition(&["level0"]) + &tree, "model.mlir:2:", "grows into more than"),
    ];
    let project = Project::with_model(MODEL);
    for (text, place, cause) in cases {
        project.write("ops.mlir", &text);
        let run = project.run("build model.mlir --definitions ops.mlir");
        let said = run.stderr;
        assert!(run.status == 1 && said.contains(place) && said.contains(cause), "{text}\n{said}");
    }
    assert!(
        project
            .run("check model.mlir --definitions none.mlir")
            .stderr
            .contains("cannot read none.mlir")
    );
}
