//! What the Python package adds to an archive, since a program cannot hold it: the key of its
//! signature, the names and layouts of its inputs and outputs, and which weights programs share.

use reknit_ir::{Attr, Attrs, Header, Type, port};
use reknit_tensor::{Result, ensure};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::archive::Archive;

#[derive(Deserialize)]
pub(super) struct Notes {
    pub(super) key: String,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    /// Other names for some weights, so that one name is one tensor in all the programs.
    pub(super) weight_names: FxHashMap<String, String>,
    /// What a checkpoint may hold beside the weights.
    #[serde(default)]
    pub(super) ignored_weights: Vec<String>,
    /// Attributes of the function, such as [`port::DECODER`].
    #[serde(default)]
    marks: Vec<String>,
}

#[derive(Deserialize)]
struct Port {
    name: String,
    has_channels_last: bool,
}

impl Notes {
    pub(super) fn read(archive: &Archive, program: &str) -> Result<Option<Notes>> {
        let path = format!("extra/reknit/{program}.json");
        if archive.has(&path) { archive.json(&path).map(Some) } else { Ok(None) }
    }

    pub(super) fn apply(&self, header: &mut Header) -> Result<()> {
        port::set_key(header, &self.key);
        for mark in [port::DECODER, port::PROBE, port::STAND_IN]
            .into_iter()
            .filter(|it| self.marks.iter().any(|own| own == it))
        {
            header.attrs = header.attrs.with(mark, Attr::Unit);
        }
        name(&mut header.arguments, &self.inputs)?;
        name(&mut header.results, &self.outputs)
    }
}

fn name(values: &mut [(Type, Attrs)], ports: &[Port]) -> Result<()> {
    ensure!(
        values.len() == ports.len(),
        "it has {} names for the {} inputs or outputs of a graph",
        ports.len(),
        values.len()
    );
    for ((_, attrs), Port { name, has_channels_last }) in values.iter_mut().zip(ports) {
        *attrs = port::attrs(name, *has_channels_last);
    }
    Ok(())
}
