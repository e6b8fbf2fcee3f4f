//! Any passes in any order, on every function, and the IR that they leave.

use std::cell::RefCell;

use reknit_ir::{Constant, Header, Module, OpId, Printing, Resolver, SmolStr, Symbol};
use reknit_rewrite::Schedule;
use reknit_syntax::Skeleton;
use reknit_tensor::Tensor;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Compiler, Diagnostic,
    database::Db,
    plan::Planner,
    quantize::Directed,
    queries::{
        Pipeline, Stage, body, module, run_pass,
        whole::{Round, header, members},
    },
    trace::Tracer,
};

impl Compiler {
    /// Runs `schedule`, and prints the module. `file` places the ops that have no `loc(…)`.
    pub fn opt(
        &self,
        schedule: &Schedule,
        printing: Printing,
        file: &str,
    ) -> Result<String, Vec<Diagnostic>> {
        let db = &self.db;
        let (module, skeleton) = (module(db, self.file), &**self.file.skeleton(db));
        let errors =
            module.fatal_errors().map(|it| Diagnostic::error(&it.message).at(skeleton, it.range));
        let errors: Vec<_> = errors.collect();
        if !errors.is_empty() {
            return Err(errors);
        }
        let (passes, options): (Vec<_>, Vec<_>) = schedule.iter().cloned().unzip();
        let pipeline =
            Pipeline::new(db, passes, options, Vec::new(), None, Directed::default(), Vec::new());
        let mut run = Run { db, module, skeleton, stages: Vec::new() };
        for done in 0..=schedule.len() {
            run.advance(Round::new(db, self.file, pipeline, done))?;
        }
        // Only the passes that fold every op give plain constants for resources.
        let folded_resources = schedule.is_empty() || schedule.iter().any(|it| !it.0.folds);
        run.print(Printing { folded_resources, ..printing }, file)
    }
}

struct Run<'db> {
    db: &'db dyn Db,
    module: &'db Module,
    skeleton: &'db Skeleton,
    /// The functions that the module has now, after the passes so far.
    stages: Vec<Stage<'db>>,
}

impl<'db> Run<'db> {
    /// Runs the last pass of `round`.
    fn advance(&mut self, round: Round<'db>) -> Result<(), Vec<Diagnostic>> {
        let (db, mut errors) = (self.db, Vec::new());
        for symbol in self.stages.iter().map(|it| it.symbol(db)) {
            let stage = round.stage(db, symbol);
            if let Some((op, message)) =
                run_pass(db, stage).as_ref().and_then(|it| it.error.as_ref())
            {
                let sources =
                    Tracer::new(db, &[stage]).map(|it| it.sources(symbol, round.done(db), *op));
                let sources = sources.unwrap_or_default();
                errors.push(Diagnostic::error(message).at_op(self.skeleton, self.module, &sources));
            }
        }
        self.stages = members(db, round).iter().map(|it| round.stage(db, it)).collect();
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    /// A function's header, with the types that its body has now, and a name of its own.
    fn header(&self, stage: Stage<'_>, taken: &mut FxHashSet<SmolStr>) -> Header {
        let mut header = header(self.db, stage).clone();
        if self.module.function(stage.symbol(self.db)).is_none() {
            let wish = header.name;
            let numbered = (0..).map(|number| SmolStr::from(format!("{wish}_{number}")));
            let mut names = [wish.clone()].into_iter().chain(numbered);
            header.name = names.find(|it| taken.insert(it.clone())).unwrap_or_default();
        }
        match body(self.db, stage) {
            Some(body) => header.retyped(body),
            None => header,
        }
    }

    fn print(&self, printing: Printing, file: &str) -> Result<String, Vec<Diagnostic>> {
        let Run { db, module, .. } = *self;
        let mut taken = module.functions.iter().map(|it| it.header.name.clone()).collect();
        let headers: Vec<Header> =
            self.stages.iter().map(|&it| self.header(it, &mut taken)).collect();
        let symbols = self.stages.iter().map(|stage| stage.symbol(db));
        let resolver = Surroundings {
            run: self,
            printing: Printing { spelling: module.spelling, ..printing },
            file,
            names: symbols.zip(headers.iter().map(|header| &header.name)).collect(),
            tracer: printing.locations.then(|| Tracer::new(db, &self.stages)).flatten(),
            failures: RefCell::default(),
        };
        let bodies = self.stages.iter().map(|&stage| body(db, stage).as_deref());
        let functions = headers.iter().zip(bodies);
        let text =
            reknit_ir::print_module(module.name.as_deref(), &module.attrs, functions, &resolver);
        let failures = resolver.failures.into_inner();
        if failures.is_empty() { Ok(text) } else { Err(failures) }
    }
}

/// What lies beside the bodies: names, weights and locations.
struct Surroundings<'a, 'db> {
    run: &'a Run<'db>,
    printing: Printing,
    file: &'a str,
    names: FxHashMap<&'a Symbol, &'a SmolStr>,
    tracer: Option<Tracer<'db>>,
    failures: RefCell<Vec<Diagnostic>>,
}

impl Resolver for Surroundings<'_, '_> {
    fn printing(&self) -> Printing {
        self.printing
    }

    fn name(&self, symbol: &Symbol) -> SmolStr {
        match (self.names.get(symbol), symbol) {
            (Some(&name), _) | (None, Symbol::Named(name)) => name.clone(),
            _ => SmolStr::default(),
        }
    }

    fn resource_name(&self, constant: &Constant) -> Option<SmolStr> {
        self.run.module.resource_name(constant).cloned()
    }

    fn value(&self, constant: &Constant) -> Option<Tensor> {
        let db = self.run.db;
        let Some(stage) = self.run.stages.first() else { return constant.literal().cloned() };
        let plan = Planner::new(db, stage.file(db)).plan(constant)?;
        let report = |error| {
            let message = format!("cannot compute a folded `{}`: {error}", constant.ty());
            self.failures.borrow_mut().push(Diagnostic::error(message));
        };
        db.store().get(&plan).map_err(report).ok()
    }

    fn location(&self, function: usize, op: Option<OpId>) -> Option<String> {
        let Run { db, module, skeleton, .. } = *self.run;
        let stage = self.run.stages[function];
        let place = |range: reknit_syntax::TextRange| {
            let position = skeleton.position(range.start());
            format!("{}:{}:{}", reknit_ir::quoted(self.file), position.line, position.column)
        };
        let Some(op) = op else { return Some(place(module.function(stage.symbol(db))?.range)) };
        let sources = self.tracer.as_ref()?.sources_of_output(stage.symbol(db), stage.done(db), op);
        let spelt = (sources.iter())
            .map(|it| module.locations.spell(it.location).unwrap_or_else(|| place(it.range)));
        spelt.reduce(|callee, caller| format!("callsite({callee} at {caller})"))
    }
}
