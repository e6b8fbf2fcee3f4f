//! The map of the crates, and what a shell is told of the commands.

use std::{
    fs,
    path::{Path, PathBuf},
};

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
    let last_of_build = order.iter().position(|name| *name == "reknit-compiler").unwrap();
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

/// The text of the file `path.rs`, and of all Rust files in the folder `path`.
fn sources_of_module(path: &Path) -> Vec<(PathBuf, String)> {
    let file = path.with_extension("rs");
    let mut sources = vec![(file.clone(), fs::read_to_string(file).unwrap())];
    if path.is_dir() {
        for child in fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()) {
            if child.extension().is_some_and(|extension| extension == "rs") {
                sources.extend(sources_of_module(&child.with_extension("")));
            }
        }
    }
    sources
}

#[test]
fn a_folder_of_passes_uses_only_those_before_it() {
    let sources = root().join("crates/reknit-passes/src");
    let library = fs::read_to_string(sources.join("lib.rs")).unwrap();
    let declared = library.lines().filter_map(|line| line.strip_prefix("pub mod "));
    let order: Vec<_> = declared.filter_map(|rest| rest.strip_suffix(';')).collect();
    assert_eq!([order[0], order[order.len() - 1]], ["shared", "finish"]);
    for (at, folder) in order.iter().enumerate() {
        for (path, text) in sources_of_module(&sources.join(folder)) {
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            let code: String = code.collect();
            for rest in code.split("crate::").skip(1) {
                // A group of imports runs to its semicolon, and any other path has just one root.
                let length = if rest.starts_with('{') { usize::MAX } else { 1 };
                let paths = rest.split(';').next().unwrap();
                let words = paths.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
                for word in words.take(length) {
                    assert!(!order[at + 1..].contains(&word), "{} uses {word}", path.display());
                }
            }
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
