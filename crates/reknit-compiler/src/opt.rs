//! Any passes in any order, on every function, and the IR that they leave.

use std::{
    cell::{LazyCell, RefCell},
    iter::successors,
};

use reknit_db::{
    Database, Db, Pipeline, Planner, Provenance, Stage, Step, body, header, members, run_pass,
};
use reknit_ir::{Aliaser, Constant, Header, Module, OpId, Printing, Resolver, SmolStr, Symbol};
use reknit_rewrite::PassList;
use reknit_syntax::Skeleton;
use reknit_tensor::Tensor;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Compiler, Diagnostic, Observer, Outdated, PassRun, Remark, Severity, export::printed_attrs,
};

impl Compiler {
    /// Runs `schedule` on each function that has no error in it, up to the first pass that fails.
    pub fn run_schedule(
        &self,
        schedule: &PassList,
        observer: &dyn Observer,
    ) -> Result<ScheduleRun<'_>, Outdated> {
        let db = &self.db;
        let (module, skeleton) = (self.module(), self.skeleton());
        let mut run = ScheduleRun {
            db,
            module,
            skeleton,
            stages: Vec::new(),
            runs: Vec::new(),
            diagnostics: Vec::new(),
        };
        let mut pipeline = Pipeline::start(db, schedule.iter().any(|(pass, _)| pass.folds));
        run.advance(pipeline, observer)?;
        for (pass, options) in schedule {
            pipeline = pipeline.then(db, Step::new(pass, options.clone()));
            run.advance(pipeline, observer)?;
            if run.diagnostics.iter().any(|it| it.severity == Severity::Error) {
                break;
            }
        }
        Ok(run)
    }

    /// The errors in the text that keep single passes from running. A build minds more.
    pub fn fatal_errors(&self) -> Vec<Diagnostic> {
        let errors = self.module().fatal_errors();
        errors.map(|it| Diagnostic::error(&it.message).at(self.skeleton(), it.range)).collect()
    }

    /// Runs `schedule`, and prints the module. `file` places the ops that have no `loc(…)`.
    pub fn opt(&self, schedule: &PassList, printing: Printing, file: &str) -> Printed {
        let mut diagnostics = self.fatal_errors();
        if !diagnostics.is_empty() {
            return Printed { text: None, remains: None, diagnostics };
        }
        let run = self.run_schedule(schedule, &()).expect("nothing calls this run off");
        diagnostics.clone_from(&run.diagnostics);
        // Only the passes that fold every op give plain constants for resources.
        let folded_resources = schedule.is_empty() || schedule.iter().any(|(pass, _)| !pass.folds);
        let text = run.print(Printing { folded_resources, ..printing }, file);
        if diagnostics.iter().any(|it| it.severity == Severity::Error) {
            return Printed { text: None, remains: text.ok(), diagnostics };
        }
        let text = text.map_err(|errors| diagnostics.extend(errors)).ok();
        Printed { text, remains: None, diagnostics }
    }

    /// The passes that have really run since the input last changed.
    pub fn passes_run(&self) -> Vec<PassRun> {
        self.db.passes_run()
    }
}

pub struct Printed {
    /// None if there is an error among the diagnostics.
    pub text: Option<String>,
    /// The module as a pass that failed has left it.
    pub remains: Option<String>,
    pub diagnostics: Vec<Diagnostic>,
}

pub struct ScheduleRun<'db> {
    db: &'db Database,
    module: &'db Module,
    skeleton: &'db Skeleton,
    /// The functions that the module has now, after the passes so far.
    stages: Vec<Stage<'db>>,
    /// Each function after each pass that ran on it.
    runs: Vec<Stage<'db>>,
    /// The errors of the passes, and what their analyses found.
    pub diagnostics: Vec<Diagnostic>,
}

impl<'db> ScheduleRun<'db> {
    /// Runs the last pass of `pipeline`.
    fn advance(
        &mut self,
        pipeline: Pipeline<'db>,
        observer: &dyn Observer,
    ) -> Result<(), Outdated> {
        let db = self.db;
        for symbol in self.stages.iter().map(|it| it.symbol(db)) {
            Outdated::check(observer)?;
            let stage = pipeline.stage(db, symbol);
            let Some(outcome) = run_pass(db, stage) else { continue };
            let provenance = LazyCell::new(|| Provenance::new(db, &[stage]));
            let findings =
                outcome.lineage.findings.iter().map(|(op, text)| (Severity::Remark, *op, text));
            let errors = outcome.error.iter().map(|(op, text)| (Severity::Error, *op, text));
            for (severity, op, message) in findings.chain(errors) {
                let said = Diagnostic { severity, ..Diagnostic::error(message) };
                self.diagnostics.push(match (op, self.module.function(symbol)) {
                    (Some(op), _) if let Some(provenance) = &*provenance => {
                        let sources = provenance.sources(symbol, pipeline.length(db), op);
                        said.at_op(self.skeleton, self.module, &sources)
                    }
                    (_, Some(function)) => said.at(self.skeleton, function.range),
                    _ => said,
                });
            }
            self.runs.push(stage);
        }
        self.stages = members(db, pipeline).iter().map(|it| pipeline.stage(db, it)).collect();
        Ok(())
    }

    /// Every rule that fired or stayed blocked, pass by pass.
    pub fn remarks(&self) -> Vec<Remark> {
        let Some(provenance) = Provenance::new(self.db, &self.runs) else { return Vec::new() };
        Remark::all(&provenance, self.skeleton)
    }

    /// A function's header, with the types that its body has now, and a name of its own.
    fn header(&self, stage: Stage<'_>, taken: &mut FxHashSet<SmolStr>) -> Header {
        let mut header = header(self.db, stage).clone();
        if self.module.function(stage.symbol(self.db)).is_none() {
            let mut lineage = successors(Some(stage), |it| Some(it.outlined(self.db)?.0));
            let written = lineage.find_map(|it| self.module.function(it.symbol(self.db)));
            header.inner_module = written.and_then(|it| it.header.inner_module.clone());
            let wish = header.name;
            let numbered = (0..).map(|number| SmolStr::from(format!("{wish}_{number}")));
            let mut names = [wish.clone()].into_iter().chain(numbered);
            header.name = names.find(|it| taken.insert(it.clone())).expect("numbers never end");
        }
        match body(self.db, stage) {
            Some(body) => header.retyped(body),
            None => header,
        }
    }

    fn print(&self, printing: Printing, file: &str) -> Result<String, Vec<Diagnostic>> {
        let ScheduleRun { db, module, .. } = *self;
        let mut taken = module.functions.iter().map(|it| it.header.name.clone()).collect();
        let headers: Vec<Header> =
            self.stages.iter().map(|&it| self.header(it, &mut taken)).collect();
        let symbols = self.stages.iter().map(|stage| stage.symbol(db));
        let resolver = Surroundings {
            run: self,
            printing: Printing { spelling: module.spelling, ..printing },
            file,
            names: symbols.zip(headers.iter().map(|header| &header.name)).collect(),
            provenance: if printing.locations { Provenance::new(db, &self.stages) } else { None },
            failures: RefCell::default(),
        };
        let bodies = self.stages.iter().map(|&stage| body(db, stage).as_deref());
        let functions = headers.iter().zip(bodies);
        let attrs = printed_attrs(db);
        let text = reknit_ir::print_module(module.name.as_deref(), &attrs, functions, &resolver);
        let failures = resolver.failures.into_inner();
        if failures.is_empty() { Ok(text) } else { Err(failures) }
    }
}

/// What lies beside the bodies: names, weights and locations.
struct Surroundings<'a, 'db> {
    run: &'a ScheduleRun<'db>,
    printing: Printing,
    file: &'a str,
    names: FxHashMap<&'a Symbol, &'a SmolStr>,
    provenance: Option<Provenance<'db>>,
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
        let plan = Planner::new(db).plan(constant)?;
        let report = |error| {
            let message = format!("cannot compute a folded `{}`: {error}", constant.ty());
            self.failures.borrow_mut().push(Diagnostic::error(message));
        };
        db.store().get(&plan).map_err(report).ok()
    }

    /// Each location is spelt whole, as upstream's tests expect.
    fn location(&self, function: usize, op: Option<OpId>, _: Aliaser<'_>) -> Option<String> {
        let ScheduleRun { db, module, skeleton, .. } = *self.run;
        let stage = self.run.stages[function];
        let place = |range: reknit_syntax::TextRange| {
            let position = skeleton.position(range.start());
            format!("{}:{}:{}", reknit_ir::quoted(self.file), position.line, position.column)
        };
        let Some(op) = op else { return Some(place(module.function(stage.symbol(db))?.range)) };
        let sources = self.provenance.as_ref()?.sources_of_output(
            stage.symbol(db),
            stage.passes_done(db),
            op,
        );
        let spelt = (sources.iter()).map(|it| {
            module
                .locations
                .spell(it.location, &mut |whole| whole)
                .unwrap_or_else(|| place(it.range))
        });
        spelt.reduce(|callee, caller| format!("callsite({callee} at {caller})"))
    }
}
