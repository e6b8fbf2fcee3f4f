//! `.onnx` files as the input of each command.

use crate::project::Project;

pub(crate) const NAMES: &[u8] = include_bytes!("../../../../fixtures/onnx/commands/names.onnx");
pub(crate) const EXTERNAL: &[u8] =
    include_bytes!("../../../../fixtures/onnx/commands/external.onnx");
pub(crate) const WEIGHTS: &[u8] = include_bytes!("../../../../fixtures/onnx/commands/weights.bin");

fn project(model: &[u8]) -> Project {
    let project = Project::empty();
    project.write_bytes("model/net.bin", model);
    project
}

/// The header of the function that a build with these flags gives.
fn header(flags: &str) -> String {
    let project = project(NAMES);
    let run = project.run(&format!("build model/net.bin -o out.mlir {flags}"));
    assert_eq!(run.status, 0, "{}", run.stderr);
    let text = String::from_utf8(project.read("out.mlir")).unwrap();
    text.lines().find(|line| line.contains("func.func")).unwrap().to_owned()
}

#[test]
fn inputs_and_outputs_keep_their_names_and_their_layout() {
    let header = header("");
    let names: Vec<_> =
        header.split("index_path = [\"").skip(1).filter_map(|it| it.split('"').next()).collect();
    assert_eq!(names, ["image", "mask", "features", "kept"]);
    assert!(header.contains("<?x2x?x4xf32>") && header.contains("<?x3x?x4xf32>"), "{header}");
}

#[test]
fn one_shape_fixes_all_sizes_of_the_same_names() {
    let fixed = header("--input-shape image=5x2x7x4");
    assert!(fixed.contains("<5x7xf32>") && !fixed.contains('?'), "{fixed}");
    let moved =
        header("--input-shape image=5x7x4x2 --channels-last image --channels-last features");
    assert!(moved.contains("<5x7xf32>") && moved.contains("<5x7x4x3xf32>"), "{moved}");
    let apart = header("--input-shape image=5x2x7x4 --input-shape mask=1x3");
    assert!(apart.contains("<1x3xf32>"), "{apart}");
}

#[test]
fn nodes_keep_their_names_and_the_lines_of_either_exporter() {
    let project = project(NAMES);
    let explained = |flags: &str| project.run(&format!("explain model/net.bin {flags}")).stdout;
    let [first, second] = ["--source net.py:7", "--source net.py:9"].map(explained);
    assert!(first.contains("tfl.conv_2d") && !first.contains("relu"), "{first}");
    assert_eq!(project.run("build model/net.bin -o out.tflite").status, 0);
    assert!(String::from_utf8_lossy(&project.read("out.tflite")).contains("head/conv"));
    assert!(second.contains("tfl.relu") && !second.contains("conv_2d"), "{second}");
    assert_eq!(project.run("verify model/net.bin --input-shape image=1x2x3x4").status, 0);
}

#[test]
fn each_op_that_does_not_convert_is_named_and_none_that_only_follows_one() {
    let project = project(include_bytes!("../../../../fixtures/onnx/commands/refused.onnx"));
    let said = project.run("build model/net.bin").stderr;
    let errors: Vec<_> =
        said.lines().filter_map(|line| line.strip_prefix("error: cannot convert ")).collect();
    assert_eq!(
        errors,
        [
            "`Det`: reknit has no conversion for this op (head/det = Det(x))",
            "`own.Mystery`: reknit has no conversion for this op (y = own.Mystery(doubled))",
            "`Relu`: reknit has no conversion for its attribute `leak` (z = Relu(x))",
        ],
        "{said}"
    );
}

#[test]
fn a_cut_off_file_is_called_that() {
    let said = project(&NAMES[..NAMES.len() / 2]).run("build model/net.bin").stderr;
    assert!(said.contains("it is a damaged or cut-off ONNX model"), "{said}");
}

#[test]
fn external_data_must_be_there_and_whole_and_is_never_overwritten() {
    let project = project(EXTERNAL);
    let said = || project.run("build model/net.bin").stderr;
    assert!(said().contains("`w` lies in `weights.bin`: there is no such file"), "{}", said());
    project.write_bytes("model/weights.bin", &WEIGHTS[1..]);
    assert!(said().contains("it ends after 23 of 24 bytes"), "{}", said());
    project.write_bytes("model/weights.bin", WEIGHTS);
    assert_eq!(project.run("build model/net.bin").status, 0);
    assert_eq!(project.run("build model/net.bin -o model/weights.bin").status, 1);
    assert_eq!(project.read("model/weights.bin"), WEIGHTS);
}

#[test]
fn external_data_may_not_lie_outside_the_folder() {
    const REFUSAL: &str = "only files within the model's folder";
    let mut leaving = EXTERNAL.to_vec();
    let at = leaving.windows(7).position(|it| it == b"weights").unwrap();
    leaving[at..at + 3].copy_from_slice(b"../");
    let project = project(&leaving);
    project.write_bytes("ghts.bin", WEIGHTS);
    assert!(project.run("build model/net.bin").stderr.contains(REFUSAL));
    leaving[at..at + 3].copy_from_slice(b".a/");
    project.write_bytes("model/net.bin", &leaving);
    project.write_bytes("model/.a/ghts.bin", WEIGHTS);
    assert!(project.run("build model/net.bin").stderr.contains("no hidden file"));
    #[cfg(unix)]
    {
        use std::os::unix::fs::symlink;
        project.write_bytes("model/net.bin", EXTERNAL);
        symlink("../ghts.bin", project.path("model/weights.bin")).unwrap();
        assert!(project.run("build model/net.bin").stderr.contains(REFUSAL));
        // As in Hugging Face's cache, where both are links into one other folder.
        project.write_bytes("blob", EXTERNAL);
        symlink("../blob", project.path("model/linked.onnx")).unwrap();
        assert_eq!(project.run("build model/linked.onnx").status, 0);
    }
}
