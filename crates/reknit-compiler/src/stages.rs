//! One function, as it is after any pass.

use reknit_db::{Pipeline, body};
use reknit_ir::{Attrs, Constant, Function, Resolver, SmolStr, Symbol};
use reknit_tensor::Tensor;

use crate::{Compiler, Survey};

/// Longer constants are weights, whose digits would bury the ops.
const MAX_SHOWN: usize = 16;

impl Survey<'_> {
    /// The passes that changed `function`, each with the number of passes done with it.
    pub fn stages(&self, function: &Function) -> Vec<(usize, &'static str)> {
        let (db, last) = (&self.compiler.db, self.entries[0].stage);
        let body_after =
            |passes_done| body(db, last.at(db, &function.symbol, passes_done)).as_ref();
        let runs = self.provenance.lineages().filter(|(symbol, ..)| **symbol == function.symbol);
        runs.filter(|&(_, passes_done, _)| body_after(passes_done - 1) != body_after(passes_done))
            .map(|(_, passes_done, _)| (passes_done, self.provenance.pass(passes_done).name))
            .collect()
    }
}

impl Compiler {
    /// The text of `function` after so many passes, or after all if there are fewer, without its weights.
    pub fn print_stage(&self, function: &Function, passes_done: usize) -> Option<PrintedStage> {
        let db = &self.db;
        let mut pipeline = self.converting();
        if passes_done > pipeline.length(db) {
            pipeline = self
                .run_passes_on(&self.sound_entries(), &())
                .ok()?
                .entries
                .first()?
                .stage
                .pipeline(db);
        }
        let pipeline = pipeline.prefix(db, passes_done.min(pipeline.length(db)));
        let body = &**body(db, pipeline.stage(db, &function.symbol)).as_ref()?;
        let functions = [(&function.header.clone().retyped(body), Some(body))];
        let text = reknit_ir::print_module(
            None,
            &Attrs::default(),
            functions,
            &Weightless { compiler: self, pipeline },
        );
        let pass = pipeline.passes(db).last().map_or("written", |pass| pass.name);
        Some(PrintedStage { title: format!("{}.{pass}", pipeline.length(db)), text })
    }
}

pub struct PrintedStage {
    /// The number and the name of the last pass.
    pub title: String,
    pub text: String,
}

struct Weightless<'a> {
    compiler: &'a Compiler,
    pipeline: Pipeline<'a>,
}

impl Resolver for Weightless<'_> {
    fn name(&self, symbol: &Symbol) -> SmolStr {
        self.pipeline.stage(&self.compiler.db, symbol).function_name(&self.compiler.db)
    }

    fn value(&self, constant: &Constant) -> Option<Tensor> {
        if constant.literal().is_none() && constant.count() > MAX_SHOWN {
            return None;
        }
        self.compiler.values(constant)
    }
}
