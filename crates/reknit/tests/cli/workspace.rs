//! The map of the crates, and what a shell is told of the commands.

use std::{fs, path::PathBuf};

use crate::project::Project;

pub(crate) fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..")
}

#[test]
fn a_crate_depends_only_on_those_above_it_in_the_map() {
    let map = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let rows = map.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let order: Vec<_> = rows.filter(|name| name.starts_with("reknit")).collect();
    let folders = ["crates", "crates/upstream"].map(|it| fs::read_dir(root().join(it)).unwrap());
    let folders = folders.into_iter().flatten().map(Result::unwrap);
    let last_of_build = order.iter().position(|name| *name == "reknit-db").unwrap();
    for folder in folders.filter(|folder| folder.file_name() != "upstream") {
        let name = folder.file_name().into_string().unwrap();
        let at = order.iter().position(|it| *it == name).expect("the map lists every crate");
        let is_upstream = folder.path().parent().unwrap().ends_with("upstream");
        assert!(!is_upstream || at > last_of_build, "`build` may come to need {name}");
        let manifest = fs::read_to_string(folder.path().join("Cargo.toml")).unwrap();
        let manifest: toml_edit::DocumentMut = manifest.parse().unwrap();
        for (used, _) in manifest["dependencies"].as_table().unwrap() {
            assert!(!order[at..].contains(&used), "{name} uses {used}");
        }
    }
}

#[test]
fn completions_and_help_know_the_flags() {
    let project = Project::empty();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(project.run(&format!("completions {shell}")).stdout.contains("max-error"));
    }
    for command in
        ["build", "watch", "check", "explain", "run", "verify", "diff", "completions", "opt"]
    {
        for arguments in [format!("{command} --help"), format!("help {command}")] {
            let help = project.run(&arguments).stdout;
            assert!(help.contains(&format!("\n  reknit {command} ")), "{arguments} has no example");
        }
    }
    assert_eq!(project.run("--version").stdout, format!("reknit {}\n", env!("CARGO_PKG_VERSION")));
}
