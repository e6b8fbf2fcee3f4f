//! MLIR text, lowered so that the evaluator can run it with no pass in between.

use std::sync::Arc;

use reknit_compiler::{Build, Compiler, Format};
use reknit_ir::{Body, Constant, Function, Module, SlotData, Source, Symbol};
use reknit_syntax::{Ingested, Payload};
use reknit_tensor::Tensor;

use crate::Result;

pub(crate) struct Program {
    pub(crate) module: Module,
    payloads: Vec<Payload>,
}

impl Program {
    pub(crate) fn parse(text: &[u8]) -> Result<Program> {
        let Ingested { skeleton, payloads } = reknit_syntax::ingest(text, |_| None).unwrap();
        let module = reknit_ir::lower(&skeleton, &reknit_syntax::parse(skeleton.text()));
        match module.errors.first() {
            Some(error) => {
                let line = skeleton.position(error.range.start()).line;
                Err(format!("line {line}: {}", error.message))
            }
            None => Ok(Program { module, payloads }),
        }
    }

    /// The public functions, in the order of their signatures.
    pub(crate) fn entries(&self) -> Vec<&Function> {
        let mut entries: Vec<_> =
            self.module.functions.iter().filter(|it| self.module.exports(it)).collect();
        entries.sort_by_key(|function| function.header.name != "main");
        entries
    }

    pub(crate) fn run(&self, entry: usize, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.call(&self.entries()[entry].header.name, inputs)
    }

    pub(crate) fn call(&self, name: &str, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let function = self.module.functions.iter().find(|it| it.header.name == name);
        let body =
            function.and_then(|it| it.body.as_ref()).ok_or(format!("there is no `@{name}`"))?;
        reknit_eval::run(body, inputs.to_vec(), self).map_err(|error| error.0)
    }

    /// The builtin ops of all entries, without their dialect.
    pub(crate) fn ops(&self) -> String {
        let bodies = self.entries().into_iter().filter_map(|entry| entry.body.as_ref());
        let kinds = bodies.flat_map(|body| body.ops(Body::ENTRY).map(|op| body[op].kind));
        let builtins = kinds.filter(|kind| kind.builtin.is_some());
        builtins.map(|kind| kind.name.trim_start_matches("tfl.")).collect::<Vec<_>>().join(" ")
    }
}

impl reknit_eval::Env for Program {
    fn constant(&self, constant: &Constant) -> reknit_tensor::Result<Tensor> {
        let slot = match constant.source() {
            Source::Literal(tensor) => return Ok(tensor.clone()),
            Source::Slot(slot) => slot,
            Source::Measured(_) | Source::Parameter(_) => unreachable!(),
            Source::Recipe(recipe) => {
                let operands = recipe.operands.iter().map(|it| self.constant(it));
                let operands = operands.collect::<reknit_tensor::Result<_>>()?;
                return Ok(reknit_eval::run(&recipe.body, operands, self)?.remove(0));
            }
        };
        match &self.module.function(&slot.owner).unwrap().slots[slot.index as usize] {
            SlotData::Inline(tensor) => Ok(tensor.clone()),
            SlotData::Elided | SlotData::Bound { .. } => panic!("a case needs all of its weights"),
            SlotData::Payload { index, skip, dtype, shape } => {
                Tensor::from_bytes(*dtype, shape, self.payloads[*index].bytes.slice(skip..))
            }
        }
    }

    fn session_initializers(&self) -> Vec<Symbol> {
        self.module.session_initializers()
    }

    fn function(&self, symbol: &Symbol) -> Option<Arc<Body>> {
        self.module.function(symbol)?.body.clone()
    }
}

pub(crate) fn compiler(text: &str) -> Compiler {
    let mut compiler = Compiler::default();
    compiler.load(text.as_bytes()).unwrap();
    compiler
}

/// The bytes of the output, or the messages with which it is refused.
pub(crate) fn build(compiler: &Compiler, format: Format) -> Result<Vec<u8>> {
    output_of(compiler.build(format, &()).unwrap())
}

/// The `.tflite` file, unless it is refused, or has an op that some runtime would misread.
pub(crate) fn build_for_every_runtime(compiler: &Compiler) -> Result<Vec<u8>> {
    let build = compiler.build(Format::Tflite, &()).unwrap();
    match build.diagnostics.iter().find(|it| it.message.contains("would misread `")) {
        Some(warning) => Err(warning.message.clone()),
        None => output_of(build),
    }
}

fn output_of(build: Build) -> Result<Vec<u8>> {
    let messages = build.diagnostics.iter().map(|it| match &it.place {
        Some(place) => format!("line {}: {}", place.position.line, it.message),
        None => it.message.clone(),
    });
    let output = build.output.ok_or_else(|| messages.collect::<Vec<_>>().join("; "))?;
    let mut bytes = Vec::new();
    output.write_to(&mut bytes).unwrap();
    Ok(bytes)
}
