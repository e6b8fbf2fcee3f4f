//! One function, as it is after any pass.

use std::sync::Arc;

use reknit_ir::{Attrs, Constant, Function, Resolver, SmolStr, Symbol};
use reknit_tensor::Tensor;

use crate::{Compiler, Survey, queries::body};

/// Longer constants are weights, whose digits would bury the ops.
const MAX_SHOWN: usize = 16;

impl Survey<'_> {
    /// The passes that changed `function`, each with the number of passes done with it.
    pub fn stages(&self, function: &Function) -> Vec<(usize, &'static str)> {
        let compiler = self.compiler;
        let body_after = |done| body(&compiler.db, compiler.stage(function, done)).as_ref();
        let runs = self.tracer.outcomes().filter(|(symbol, ..)| **symbol == function.symbol);
        runs.filter(|(_, done, it)| {
            !body_after(done - 1).is_some_and(|old| Arc::ptr_eq(old, &it.body))
        })
        .map(|(_, done, _)| (done, compiler.settings.all_passes()[done - 1].name))
        .collect()
    }
}

impl Compiler {
    /// The text of `function` after so many passes, without its weights.
    pub fn print_stage(&self, function: &Function, done: usize) -> Option<String> {
        let stage = self.stage(function, done.min(self.settings.all_passes().len()));
        let body = &**body(&self.db, stage).as_ref()?;
        let functions = [(&function.header.clone().retyped(body), Some(body))];
        Some(reknit_ir::print_module(None, &Attrs::default(), functions, &Weightless(self)))
    }
}

struct Weightless<'a>(&'a Compiler);

impl Resolver for Weightless<'_> {
    fn name(&self, symbol: &Symbol) -> SmolStr {
        self.0.stage_of(symbol, 0).function_name(&self.0.db)
    }

    fn value(&self, constant: &Constant) -> Option<Tensor> {
        let small = || (constant.count() <= MAX_SHOWN).then(|| self.0.values(constant))?;
        constant.literal().cloned().or_else(small)
    }
}
