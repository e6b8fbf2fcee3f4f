//! From a `.pt2` file to a module with a function for each of its programs.
//!
//! The file is a zip archive. A graph is JSON, and each weight is an entry of its own, which is used
//! where it lies. No pickle is ever read.

mod aliases;
mod archive;
mod control;
mod function;
mod lstm_states;
mod names;
mod node;
mod notes;
mod places;
mod schema;
mod variables;
mod weights;

use rayon::prelude::*;
use reknit_ir::{Attr, Function, Listing, Module, SmolStr, UNUSED_WEIGHTS, port};
use reknit_syntax::Ingested;
use reknit_tensor::{Bytes, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::archive::is_archive;
use self::{
    archive::{Archive, Entry},
    function::FunctionReader,
    notes::Notes,
    places::Places,
    schema::{ExportedProgram, Versioned},
    variables::Variables,
    weights::Weights,
};

/// A new major version of the schema may give the same fields other meanings.
const SCHEMA_MAJOR: u32 = 8;

/// One exported program of the archive.
struct Program {
    name: SmolStr,
    exported: ExportedProgram,
    weights: Weights,
    notes: Option<Notes>,
}

/// What the functions of one module share while they are read.
#[derive(Default)]
struct Shared {
    listing: Listing,
    places: Places,
    /// The entries with the weights that the module uses, by their paths. Only those are checked.
    used_entries: FxHashMap<String, Entry>,
    variables: Variables,
}

/// The skeleton is a listing with a line for each op, in which the module has its ranges.
pub fn read(bytes: Bytes) -> Result<(Ingested, Module)> {
    let archive = Archive::open(bytes)?;
    let names = archive.program_names();
    ensure!(!names.is_empty(), "it holds no exported program; write it with `torch.export.save`");
    let programs = names.iter().map(|name| read_program(&archive, name));
    let mut programs = programs.collect::<Result<Vec<_>>>()?;
    if let [only @ Program { notes: None, .. }] = &mut programs[..] {
        only.name = "main".into();
    }
    let distinct: FxHashSet<_> = programs.iter().map(|program| &program.name).collect();
    ensure!(distinct.len() == programs.len(), "two of its programs have the same name");
    // Only the end of a graph tells which weights it changes, so such a model is read twice.
    let mut shared = Shared::default();
    let mut functions = read_functions(&archive, &programs, &mut shared)?;
    if shared.variables.has_candidates() {
        shared = Shared { variables: shared.variables.confirmed(), ..Shared::default() };
        functions = read_functions(&archive, &programs, &mut shared)?;
        functions.push(variables::initializer(&archive, &programs, &mut shared)?);
    }

    let used: FxHashSet<_> = functions.iter().flat_map(|it| it.resources.values()).collect();
    let saved = programs.iter().flat_map(|program| program.weights.saved_names());
    let ignored = programs.iter().flat_map(|it| &it.notes).flat_map(|it| &it.ignored_weights);
    let unused = saved.cloned().chain(ignored.map(SmolStr::new));
    let unused = unused.filter(|name| !used.contains(name)).map(Attr::Str).collect();
    shared.used_entries.par_iter().try_for_each(|(_, entry)| entry.check())?;
    let (listing, mut module) = shared.listing.finish(functions);
    module.attrs = module.attrs.with(UNUSED_WEIGHTS, Attr::Array(unused));
    Ok((listing, module))
}

fn read_program(archive: &Archive, name: &str) -> Result<Program> {
    let path = format!("models/{name}.json");
    let exported = archive.json::<ExportedProgram>(&path);
    // Another version is the likeliest cause of a graph that does not parse.
    let major = match &exported {
        Ok(exported) => exported.schema_version.major,
        Err(_) => archive.json::<Versioned>(&path)?.schema_version.major,
    };
    ensure!(
        major == SCHEMA_MAJOR,
        "its graph has version {major} of PyTorch's schema, and reknit reads only version {SCHEMA_MAJOR}"
    );
    let mut exported = exported?;
    lstm_states::drop_extra_axis(&mut exported.graph_module.graph);
    let mut weights = Weights::read(archive, name, &exported.graph_module.signature)?;
    let notes = Notes::read(archive, name)?;
    if let Some(notes) = &notes {
        weights.rename(&notes.weight_names);
    }
    let name = notes.as_ref().map_or(name.into(), |notes| port::function_name(&notes.key));
    Ok(Program { name, exported, weights, notes })
}

fn read_functions(
    archive: &Archive,
    programs: &[Program],
    shared: &mut Shared,
) -> Result<Vec<Function>> {
    programs
        .iter()
        .map(|program| FunctionReader::new(archive, &program.name, shared).entry(program))
        .collect()
}
