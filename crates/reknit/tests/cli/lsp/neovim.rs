//! A real editor, set up by the lines that the manual gives.

use std::{path::Path, process::Command};

use expect_test::expect;

use crate::project::{LAYER, Project, Run, net_with_lines};

/// What the editor shows while it takes these steps.
fn shown(project: &Project, steps: &str) -> String {
    let manual = include_str!("../../../../../docs/editor.md");
    let setup = manual.split("```lua\n").nth(1).unwrap().split("```").next().unwrap();
    project.write("init.lua", setup);
    project.write("test.lua", &format!("{}{steps}", include_str!("neovim.lua")));
    let binaries = Path::new(env!("CARGO_BIN_EXE_reknit")).parent().unwrap().to_owned();
    let path = std::env::var_os("PATH").unwrap();
    let mut neovim = Command::new("nvim");
    neovim.args(["--headless", "-n", "-i", "NONE", "-u", "init.lua", "-c", "luafile test.lua"]);
    neovim.env(
        "PATH",
        std::env::join_paths([binaries].into_iter().chain(std::env::split_paths(&path))).unwrap(),
    );
    neovim
        .env("XDG_CACHE_HOME", project.path(".cache"))
        .env("XDG_STATE_HOME", project.path(".cache"));
    neovim.env("PYTHONPATH", project.python_path());
    let run = Run::of(neovim.current_dir(project.path("")));
    assert_eq!(run.status, 0, "{}", run.stderr);
    run.stdout
}

#[test]
fn neovim_shows_remarks_and_errors_and_renames() {
    let project = super::workspace();
    project.write("model.mlir", LAYER);
    expect![[r#"
        net.py:3:5: fused into tfl.fully_connected with RELU
        model.mlir:6:8: fused into tfl.fully_connected with RELU
          %1 = stablehlo.maximum %0, %nil : !t loc(#relu)
        model.mlir:6:26: `%0x` is not defined
    "#]]
    .assert_eq(&shown(&project, "run(edit_a_model)"));
}

#[test]
fn neovim_shows_what_a_watch_finds_after_each_save() {
    let project = Project::with_script();
    project.write("net.py", &net_with_lines());
    expect![[r#"
        net.py:3:1: fused into tfl.fully_connected with RELU
        **Became** tfl.fully_connected with RELU: `tensor<1x2xf32>`
        net.py:3:1: not applied: the result of `tfl.fully_connected` is also used elsewhere
        net.py:3:1: NameError: name 'missing' is not defined
    "#]]
    .assert_eq(&shown(&project, "run(edit_a_watched_script)"));
}
