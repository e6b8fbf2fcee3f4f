//! `reknit link`, by which the Python package makes one MLIR text of what the frameworks wrote.
//!
//! It is no part of the stable interface: the package and the binary are always of one version.

use std::fs;

use camino::{Utf8Path, Utf8PathBuf};
use reknit_compiler::{
    Compiler, Diagnostic,
    link::{self, EntryPlan, Linked, Linking, Part, Role},
};
use serde::Deserialize;
use serde_json::json;

use super::Outcome;
use crate::{
    checkpoint,
    cli::MessageFormat,
    output,
    report::{Reporter, cannot, unreadable},
};

#[derive(Deserialize)]
struct Plan {
    parts: Vec<PlannedPart>,
    /// A file of the weights that go into the text.
    inline: String,
    checkpoint: Vec<String>,
    output: String,
}

#[derive(Deserialize)]
struct PlannedPart {
    file: String,
    entry: Option<PlannedEntry>,
}

#[derive(Deserialize)]
struct PlannedEntry {
    key: String,
    arguments: Vec<PlannedRole>,
    results: Vec<PlannedRole>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum PlannedRole {
    Port { name: String, has_channels_last: bool },
    Weight(String),
    Variable(String),
}

impl From<PlannedRole> for Role {
    fn from(role: PlannedRole) -> Role {
        match role {
            PlannedRole::Port { name, has_channels_last } => Role::Port { name, has_channels_last },
            PlannedRole::Weight(name) => Role::Weight(name),
            PlannedRole::Variable(name) => Role::Variable(name),
        }
    }
}

pub(crate) fn run(plan: &Utf8Path) -> Outcome {
    let reporter = Reporter { input: plan.to_string(), format: MessageFormat::Json };
    let Linked { left_out, .. } = reporter.or_report(carry_out(plan))?;
    _ = reporter.send(&format!("{}\n", json!({"event": "linked", "left_out": left_out})));
    Ok(())
}

fn carry_out(path: &Utf8Path) -> Result<Linked, Vec<Diagnostic>> {
    let plan = fs::read(path).and_then(|bytes| Ok(serde_json::from_slice::<Plan>(&bytes)?));
    let Plan { parts, inline, checkpoint, output } = plan.map_err(|it| unreadable(path, &it))?;
    let [inline, output] = [inline, output].map(Utf8PathBuf::from);
    let parts = parts.into_iter().map(load).collect::<Result<Vec<_>, _>>()?;
    let inline = checkpoint::read_arrays(&inline).map_err(|error| unreadable(&inline, &error))?;
    let linked = link::link(&parts, &Linking { inline, checkpoint })?;
    output::replace(&output, |file| file.write_all(linked.text.as_bytes()))
        .map_err(|error| vec![cannot("write", &output, &error)])?;
    Ok(linked)
}

fn load(PlannedPart { file, entry }: PlannedPart) -> Result<Part, Vec<Diagnostic>> {
    let (path, mut compiler) = (Utf8Path::new(&file), Compiler::default());
    let loaded = compiler.load_file(path.as_std_path(), &());
    loaded.map_err(|error| unreadable(path, &error))?;
    let roles = |planned: Vec<PlannedRole>| planned.into_iter().map(Role::from).collect();
    let entry = entry.map(|PlannedEntry { key, arguments, results }| EntryPlan {
        key,
        arguments: roles(arguments),
        results: roles(results),
    });
    Ok(Part { compiler, entry })
}
