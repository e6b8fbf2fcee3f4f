use expect_test::expect;

use crate::project::{LAYER, Project};

fn ops(project: &Project, arguments: &str) -> u64 {
    let events = project.run(&format!("{arguments} --message-format json")).events();
    events.last().unwrap()["ops"].as_u64().unwrap()
}

#[test]
fn the_file_beside_the_model_counts_and_flags_add_to_it() {
    let project = Project::with_model(LAYER);
    project.write("sub/model.mlir", LAYER);
    project.write("sub/reknit.toml", "\u{feff}# Why.\r\ndisable-rule = ['fuse-activation']\r\n");
    assert_eq!(ops(&project, "build model.mlir"), 1);
    assert_eq!(ops(&project, "build sub/model.mlir"), 2);
    assert_eq!(ops(&project, "check sub/model.mlir --disable-rule fuse-bias"), 2);
}

#[test]
fn faults_have_their_place_and_a_suggestion() {
    let project = Project::with_model(LAYER);
    project.write(
        "reknit.toml",
        "disable-rules = []\ndisable-rule = ['fuse-bias', 'fuse-activaton']\n",
    );
    let run = project.run("build model.mlir");
    assert_eq!(run.status, 1);
    expect![[r#"
        error: there is no key `disable-rules`; did you mean `disable-rule`?
         --> reknit.toml:1:1
          |
        1 | disable-rules = []
          | ^^^^^^^^^^^^^

        error: there is no rule `fuse-activaton`; did you mean `fuse-activation`?
         --> reknit.toml:2:30
          |
        2 | disable-rule = ['fuse-bias', 'fuse-activaton']
          |                              ^^^^^^^^^^^^^^^^

        failed with 2 errors
    "#]]
    .assert_eq(&run.stderr);
    for (text, line, message) in [
        ("\ndisable-rule = [", 2, "unclosed array"),
        ("[disable-rule]", 1, "`disable-rule` takes a value, not a table"),
        ("[build]", 1, "there is no key `build`; the keys are `disable-rule`"),
    ] {
        project.write("reknit.toml", text);
        let error = &project.run("build model.mlir --message-format json").events()[0];
        assert_eq!((&error["file"], &error["line"]), (&"reknit.toml".into(), &line.into()));
        assert!(error["message"].as_str().unwrap().starts_with(message), "{error}");
    }
}
