//! Any passes in any order, on every function, and the IR that they leave.

use std::cell::RefCell;

use reknit_ir::{
    Body, Constant, Function, Header, Module, OpId, Printing, Resolver, SmolStr, Symbol,
};
use reknit_passes::Schedule;
use reknit_syntax::Skeleton;
use reknit_tensor::Tensor;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Compiler, Diagnostic,
    database::Db,
    plan::Planner,
    quantize::Directed,
    queries::{Pipeline, Stage, body, module, run_pass},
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
        let (passes, options): (Vec<_>, Vec<_>) = schedule.0.iter().cloned().unzip();
        let pipeline =
            Pipeline::new(db, passes, options, Vec::new(), None, Directed::default(), Vec::new());
        let first = |it: &Function| Stage::new(db, self.file, it.symbol.clone(), pipeline, 0);
        let stages = module.functions.iter().map(first).collect();
        let mut run = Run { db, module, skeleton, stages };
        for (pass, _) in &schedule.0 {
            run.advance()?;
            if pass.drops_unused_functions {
                run.drop_unused_functions();
            }
        }
        // Only the passes that fold every op give plain constants for resources.
        let folded_resources = schedule.0.is_empty() || schedule.0.iter().any(|it| !it.0.folds);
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

impl Run<'_> {
    /// Runs the next pass. The functions that it outlines come last.
    fn advance(&mut self) -> Result<(), Vec<Diagnostic>> {
        let (db, mut outlined, mut errors) = (self.db, Vec::new(), Vec::new());
        for stage in &mut self.stages {
            let (symbol, done) = (stage.symbol(db), stage.done(db) + 1);
            *stage = stage.at(db, symbol, done);
            let Some(outcome) = run_pass(db, *stage) else { continue };
            let made = 0..outcome.outlined.len() as u32;
            outlined.extend(made.map(|index| stage.at(db, &stage.child(db, index), done)));
            if let Some((op, message)) = &outcome.error {
                let sources = Tracer::new(db, &[*stage]).map(|it| it.sources(symbol, done, *op));
                let sources = sources.unwrap_or_default();
                errors.push(Diagnostic::error(message).at_op(self.skeleton, self.module, &sources));
            }
        }
        self.stages.append(&mut outlined);
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    fn drop_unused_functions(&mut self) {
        let db = self.db;
        let mut unused: FxHashMap<&Symbol, Stage<'_>> =
            self.stages.iter().map(|&stage| (stage.symbol(db), stage)).collect();
        let public = self.module.functions.iter().filter(|it| it.header.is_public());
        let mut pending: Vec<Symbol> = public.map(|it| it.symbol.clone()).collect();
        while let Some(symbol) = pending.pop() {
            let body = unused.remove(&symbol).and_then(|stage| body(db, stage).as_deref());
            pending.extend(body.into_iter().flat_map(Body::symbols).map(|(_, callee)| callee));
        }
        self.stages.retain(|stage| !unused.contains_key(stage.symbol(db)));
    }

    /// A function's header, with the types that its body has now.
    fn header(&self, stage: Stage<'_>, taken: &mut FxHashSet<SmolStr>) -> Header {
        let written = self.module.function(stage.symbol(self.db)).map(|it| it.header.clone());
        let header = written.unwrap_or_else(|| {
            let wish = stage.function_name(self.db);
            let numbered = (0..).map(|number| SmolStr::from(format!("{wish}_{number}")));
            let name =
                [wish.clone()].into_iter().chain(numbered).find(|it| taken.insert(it.clone()));
            let visibility = Some("private".into());
            Header { name: name.unwrap_or_default(), visibility, ..Header::default() }
        });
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
        match symbol {
            Symbol::Named(name) => name.clone(),
            _ => self.names.get(symbol).copied().cloned().unwrap_or_default(),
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
