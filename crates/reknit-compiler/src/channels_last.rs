//! Which inputs and outputs are to have their channels last: by the settings, or by a note in the model.

use reknit_ir::{
    Attr, Attrs, Header, Module, Type,
    port::{CHANNELS_LAST, SIZE_NAMES},
};
use reknit_passes::import::channels::{PORTS, Port, with_channels_last};
use reknit_rewrite::Options;
use reknit_tflite::Signature;

use crate::{Compiler, Diagnostic, run::listed};

fn typed(header: &mut Header, port: Port) -> &mut (Type, Attrs) {
    match port {
        Port::Input(at) => &mut header.arguments[at],
        Port::Output(at) => &mut header.results[at],
    }
}

/// Each input and then each output, with its name in the signature.
fn ports(header: &Header) -> Vec<(Port, String)> {
    let Signature { inputs, outputs, .. } = Signature::new(header, true);
    let inputs = (0..).map(Port::Input).zip(inputs);
    inputs.chain((0..).map(Port::Output).zip(outputs)).collect()
}

/// The ports that `name` stands for. A name in the signature goes before a number.
fn named(header: &Header, name: &str) -> Vec<Port> {
    let ports = ports(header);
    let is_own = ports.iter().any(|(_, own)| own == name);
    let is_meant =
        |(port, own): &(Port, String)| if is_own { own == name } else { port.numbered() == name };
    ports.into_iter().filter(is_meant).map(|(port, _)| port).collect()
}

/// `header` as that of a function whose channels have been moved, so that no build moves them again.
pub(crate) fn without_notes(mut header: Header) -> Header {
    for (_, attrs) in header.arguments.iter_mut().chain(&mut header.results) {
        *attrs = attrs.without(CHANNELS_LAST).without(SIZE_NAMES);
    }
    header
}

impl Compiler {
    pub(crate) fn moved_ports(&self, header: &Header) -> Vec<Port> {
        let inputs = (0..).map(Port::Input).zip(&header.arguments);
        let outputs = (0..).map(Port::Output).zip(&header.results);
        let asked: Vec<_> =
            self.settings.channels_last.iter().flat_map(|name| named(header, name)).collect();
        let is_moved = |(port, (_, attrs)): &(Port, &(Type, Attrs))| {
            asked.contains(port) || attrs.get(CHANNELS_LAST).is_some()
        };
        inputs.chain(outputs).filter(is_moved).map(|(port, _)| port).collect()
    }

    /// All that is to move, as the pass `move-channels` lists it.
    fn listed_ports(&self) -> Vec<String> {
        let (module, mut ports) = (self.module(), Vec::new());
        for function in module.functions.iter().filter(|it| it.header.is_public()) {
            let moved = self.moved_ports(&function.header);
            if !moved.is_empty() && module.exports(function) {
                ports.extend(moved.into_iter().map(|port| port.listed(&function.header.name)));
            }
        }
        ports
    }

    pub(crate) fn moves_channels(&self) -> bool {
        !self.listed_ports().is_empty()
    }

    /// The options of the pass `move-channels`.
    pub(crate) fn channel_options(&self) -> Options {
        let mut options = Options::default();
        options.set(&PORTS, Some(&self.listed_ports().join(","))).expect("any text is a list");
        options
    }

    /// The header of an entry, with the types that its callers see.
    pub(crate) fn moved_header(&self, header: &Header) -> Header {
        let mut moved = header.clone();
        for port in self.moved_ports(header) {
            let (ty, attrs) = typed(&mut moved, port);
            // A type without a second axis is reported by the pass.
            if let Some(new) = with_channels_last(ty) {
                *ty = new;
                if let Some(Attr::Array(names)) =
                    attrs.get(SIZE_NAMES).filter(|it| it.as_array().is_some_and(|it| it.len() > 1))
                {
                    let mut names = names.to_vec();
                    names[1..].rotate_left(1);
                    *attrs = attrs.with(SIZE_NAMES, Attr::Array(names.into()));
                }
            }
        }
        moved
    }

    /// Checks that each name is that of an input or an output of some entry.
    pub(crate) fn check_channels_last(&self, module: &Module) -> Result<(), Vec<Diagnostic>> {
        let headers =
            || module.functions.iter().filter(|it| module.exports(it)).map(|it| &it.header);
        let mut errors = Vec::new();
        for name in &self.settings.channels_last {
            if headers().all(|header| named(header, name).is_empty()) {
                let names: Vec<_> = headers().flat_map(ports).map(|(_, own)| own).collect();
                errors.push(Diagnostic::error(format!(
                    "cannot move the channels of `{name}`: the model has no such input or output, but {}",
                    listed(names.iter())
                )));
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }
}
