//! Inputs and outputs that the user wants with their channels on the last axis.
//!
//! LiteRT's layers take their channels last, so a model that has them second starts and ends with a
//! transpose. This pass adds the opposite ones at the boundary, and `fold-transposes` cancels each pair.

use reknit_ir::{Body, OpId, Type};
use reknit_rewrite::{Action, Editor, Env, Pass, PassOption, RuleName};

use super::stablehlo::build::permuted;
use crate::prelude::*;

pub static MOVE_CHANNELS: Pass = Pass {
    name: "move-channels",
    summary: "Gives some inputs and outputs their channels on the last axis, and not the second.",
    action: Action::Custom(run),
    options: &[&PORTS],
    steps: &[MOVE],
    ..Pass::PLAIN
};

pub static PORTS: PassOption = PassOption {
    name: "ports",
    default: "",
    summary: "The inputs and outputs to change, as in `main/input_0,main/output_1`.",
};

/// An input `x` → `transpose(x′)`; an output `y` → `transpose(y)`.
const MOVE: RuleName = RuleName("move_channels_last");

/// An input or an output of a function, by its position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Port {
    Input(usize),
    Output(usize),
}

impl Port {
    /// `input_N` or `output_N`.
    pub fn numbered(self) -> String {
        match self {
            Port::Input(at) => format!("input_{at}"),
            Port::Output(at) => format!("output_{at}"),
        }
    }

    /// How [`PORTS`] lists this port of `function`.
    pub fn listed(self, function: &str) -> String {
        format!("{}/{}", function.replace(',', "%2C"), self.numbered())
    }
}

/// The permutation that takes the second of `rank` axes to the end.
fn to_last(rank: usize) -> Dims {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// `ty` with its second axis at the end, if it has one.
pub fn with_channels_last(ty: &Type) -> Option<Type> {
    let sizes = ty.shape().filter(|sizes| sizes.len() >= 2)?;
    permuted(ty, &to_last(sizes.len())).ok()
}

fn run(editor: &mut Editor<'_>, env: &dyn Env) {
    let Some(header) = env.header().filter(|header| header.is_public()) else { return };
    let inputs = (0..editor.body().arguments(Body::ENTRY).len()).map(Port::Input);
    let outputs = (0..editor.body().results(Body::ENTRY).len()).map(Port::Output);
    let listed: Vec<_> = env.options().text(&PORTS).split(',').collect();
    for port in inputs.chain(outputs) {
        if listed.contains(&port.listed(&header.name).as_str())
            && let Err(why) = move_channels(editor, env, port)
        {
            editor.fail(None, format!("cannot move the channels of `{}`: {why}", port.numbered()));
        }
    }
}

fn move_channels(editor: &mut Editor<'_>, env: &dyn Env, port: Port) -> Result<(), &'static str> {
    if !env.is_entry() {
        return Err("another function calls this one");
    }
    let body = editor.body();
    let terminator = body.terminator(Body::ENTRY).ok_or("the function has no `return`")?;
    let (value, anchor): (Value, OpId) = match port {
        Port::Input(at) => {
            (body.arguments(Body::ENTRY)[at], body.ops(Body::ENTRY).next().unwrap_or(terminator))
        }
        Port::Output(at) => (body.results(Body::ENTRY)[at], terminator),
    };
    let written = body[value].clone();
    let (moved, sizes) =
        with_channels_last(&written).zip(written.shape()).ok_or("it has no second axis")?;
    let permutation = to_last(sizes.len());
    if !editor.try_begin(MOVE, [anchor]) {
        return Err("its rule is disabled");
    }
    match port {
        Port::Input(_) => {
            let uses = editor.operand_uses(value);
            editor.retype(value, moved);
            let builder = editor.before(anchor);
            let perm = builder.dims(&shape::invert(&permutation));
            let restored = builder.build(tfl::Transpose { input: value, perm }, written);
            uses.into_iter().for_each(|(user, at)| editor.set_operand(user, at, restored));
        }
        Port::Output(at) => {
            let builder = editor.before(anchor);
            let perm = builder.dims(&permutation);
            let result = builder.build(tfl::Transpose { input: value, perm }, moved);
            editor.set_operand(terminator, at, result);
        }
    }
    Ok(())
}
