//! No command replaces a file that it reads, by whatever path its output names that.

use std::{fs::File, os::unix::fs::symlink};

use safetensors::Dtype;

use crate::project::{APART, LAYER, Project, Run, WEIGHTS, compiled, model, safetensors};

#[test]
fn an_input_is_no_place_for_an_output() {
    let commands = [
        ("binary", "opt binary -o"),
        ("binary", "build binary -o"),
        ("binary", "watch binary -o"),
        ("layer.mlir", "opt layer.mlir -mlir-elide-elementsattrs-if-larger=1 -o"),
        ("layer.mlir", "build layer.mlir --write-recipe"),
        ("weights", "build model.mlir --weights weights -o"),
        ("weights", "explain model.mlir --weights weights --html"),
        ("weights", "run model.mlir --weights weights --inputs x.npz -o"),
        ("saved/1.safetensors", "build model.mlir --weights saved -o"),
        ("x.npz", "run layer.mlir --inputs x.npz -o"),
        ("x.npz", "build layer.mlir --quantize int8 --calibration x.npz -o"),
    ];
    let binary = compiled(&model(2));
    for (input, command) in commands {
        let project = Project::with_model(APART);
        project.write("layer.mlir", LAYER);
        project.write_bytes("binary", &binary);
        project.write_bytes("weights", &safetensors(Dtype::F32, WEIGHTS, &[]));
        project.write_shards("saved", WEIGHTS);
        project.write_samples("x.npz", "input_0", &[1, 2], &[1.0, 2.0]);
        symlink(input, project.path("soft")).unwrap();
        symlink(".", project.path("here")).unwrap();
        std::fs::hard_link(project.path(input), project.path("hard")).unwrap();
        let before = project.read(input);
        for output in [input, "soft", "hard", &format!("here/saved/../{input}")] {
            let run = project.run(&format!("{command} {output}"));
            assert_eq!(run.status, 2, "{command} {output}");
            assert!(run.stderr.contains("would overwrite the input"), "{}", run.stderr);
            assert_eq!(project.read(input), before);
        }
    }
}

#[test]
fn the_file_on_standard_input_is_an_input() {
    let (project, binary) = (Project::empty(), compiled(&model(2)));
    project.write_bytes("binary", &binary);
    for command in ["opt", "build -", "run - --inputs x.npz"] {
        let mut command = project.command(&format!("{command} -o binary"));
        let run = Run::of(command.stdin(File::open(project.path("binary")).unwrap()));
        assert_eq!((run.status, project.read("binary")), (2, binary.clone()), "{}", run.stderr);
    }
}

#[test]
fn opt_rewrites_text_in_place_and_writes_no_tflite_file() {
    let project = Project::with_model(LAYER);
    let printed = project.run("opt model.mlir -tfl-legalize-hlo").stdout;
    assert_eq!(project.run("opt model.mlir -tfl-legalize-hlo -o model.mlir").status, 0);
    assert_eq!(project.read("model.mlir"), printed.as_bytes());
    assert_eq!(project.run("opt model.mlir -o model.tflite").status, 2);
    assert_eq!(project.files(), ["model.mlir"]);
}

#[test]
fn timings_name_each_stage_and_pass_only_if_asked_for() {
    let project = Project::with_model(
        "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
           %0 = stablehlo.sine %x : tensor<2xf32>
           return %0 : tensor<2xf32>
         }",
    );
    let timed = |flags: &str| -> Vec<serde_json::Value> {
        let events =
            project.run(&format!("build model.mlir --message-format json{flags}")).events();
        events.into_iter().filter(|event| event["event"] == "timing").collect()
    };
    assert!(timed("").is_empty());
    let rows = timed(" --timings");
    for (name, runs) in [("read", 1), ("parse", 1), ("convert-hlo", 1), ("cse", 2), ("write", 1)] {
        assert_eq!(rows.iter().find(|row| row["name"] == name).unwrap()["runs"], runs, "{name}");
    }
}
