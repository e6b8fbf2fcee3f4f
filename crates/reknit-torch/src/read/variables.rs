//! The buffers that `forward` changes. Each is a variable of LiteRT: a call reads it at its first use
//! and assigns it at its end, and an initializer gives it the value that it had at the export.
//! Programs of one archive share a variable by its name.

use std::collections::BTreeSet;

use reknit_ir::{Function, HandleKind, OpSource, SmolStr, Type, Value, Values, tfl};
use reknit_tensor::Result;

use super::{Program, Shared, archive::Archive, function::FunctionReader, weights::Weight};

const INITIALIZER: &str = "_initialize_variables";

#[derive(Default)]
pub(super) struct Variables {
    /// The names of the weights that are read as variables.
    confirmed: BTreeSet<SmolStr>,
    /// The names of the weights that some program has written to.
    candidates: BTreeSet<SmolStr>,
}

impl Variables {
    pub(super) fn holds(&self, weight: &Weight) -> bool {
        self.confirmed.contains(&weight.name)
    }

    pub(super) fn has_candidates(&self) -> bool {
        !self.candidates.is_empty()
    }

    pub(super) fn confirmed(self) -> Variables {
        Variables { confirmed: self.candidates, candidates: BTreeSet::new() }
    }
}

pub(super) fn initializer(
    archive: &Archive,
    programs: &[Program],
    shared: &mut Shared,
) -> Result<Function> {
    let names = shared.variables.confirmed.clone();
    let mut reader = FunctionReader::new(archive, INITIALIZER, shared);
    for name in names {
        let weight = programs.iter().find_map(|program| program.weights.named(&name));
        let weight = weight.expect("a variable is a weight of some program");
        let value = reader.weight_constant(weight)?;
        reader.store_variable(weight, value);
    }
    Ok(reader.function.finish(Values::new(), &[], &[]))
}

impl FunctionReader<'_, '_> {
    pub(super) fn call_initializer(&mut self) {
        if !self.shared.variables.confirmed.is_empty() {
            self.function.append(
                tfl::CallOnce { session_init_function: INITIALIZER.into() },
                [],
                self.function.own_source(),
            );
        }
    }

    pub(super) fn read_variable(&mut self, weight: &Weight, ty: Type) -> Value {
        let (resource_id, source) = self.handle(weight);
        self.function.append(tfl::ReadVariable { resource_id }, [ty], source)[0]
    }

    pub(super) fn store_variable(&mut self, weight: &Weight, value: Value) {
        self.shared.variables.candidates.insert(weight.name.clone());
        let (resource_id, source) = self.handle(weight);
        self.function.append(tfl::AssignVariable { resource_id, value }, [], source);
    }

    fn handle(&mut self, weight: &Weight) -> (Value, OpSource) {
        let source = self.shared.listing.add_named(&weight.name, "variable");
        let handle = tfl::VarHandle {
            container: Some(SmolStr::default()),
            shared_name: Some(weight.name.clone()),
        };
        let ty = Type::tensor(&[], HandleKind::Resource.holding(Vec::new()));
        (self.function.append(handle, [ty], source)[0], source)
    }
}
