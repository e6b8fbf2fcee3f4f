//! From the last stage of each entry to an output, or to the reasons why there can be none.

mod errors;
mod streaming;
mod warnings;

use std::{
    io::{self, Write},
    sync::LazyLock,
};

use reknit_db::{Database, Db, Plan, Planner, Provenance, Stage, Weights};
use reknit_ir::{Attrs, Body, Constant, DefUse, Function, OpId, Traits, tfl};
use reknit_syntax::{Skeleton, TextRange};
use reknit_tensor::{Bytes, Tensor};
use reknit_tflite::{DeferredWeights, Envelope, LeastRuntime, Piece, Signature, Values};
use rustc_hash::{FxBuildHasher, FxHashMap};

pub use self::streaming::{MaxHeld, bytes_of};
use self::warnings::gaps;
use crate::{Diagnostic, Observer, Settings, channels_last::without_notes, compiler::Stop};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Tflite,
    /// The final IR, as text.
    Mlir,
}

#[derive(Debug)]
pub enum Output {
    /// `head` is that of the container in which the model lies, if any.
    Tflite {
        head: Bytes,
        file: reknit_tflite::File,
    },
    Mlir {
        text: String,
        ops: usize,
    },
}

impl Output {
    /// The number of ops, constants aside.
    pub fn ops(&self) -> usize {
        match self {
            Output::Tflite { file, .. } => file.ops,
            Output::Mlir { ops, .. } => *ops,
        }
    }

    pub fn least_runtime(&self) -> Option<LeastRuntime> {
        match self {
            Output::Tflite { file, .. } => file.least_runtime,
            Output::Mlir { .. } => None,
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Output::Tflite { head, file } => head.len() as u64 + file.size(),
            Output::Mlir { text, .. } => text.len() as u64,
        }
    }

    /// The bytes, in order. A weight is a piece of its own, and is not copied.
    pub fn pieces(&self) -> Box<dyn Iterator<Item = Piece> + '_> {
        match self {
            Output::Tflite { head, file } => {
                Box::new([Piece::Ready(head.clone())].into_iter().chain(file.pieces()))
            }
            Output::Mlir { text, .. } => Box::new([Piece::Ready(text.clone().into())].into_iter()),
        }
    }

    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let pieces = Vec::from_iter(self.pieces());
        bytes_of(pieces.iter()).try_for_each(|bytes| out.write_all(&bytes?))
    }
}

/// A public function, after all passes.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'db> {
    pub(crate) function: &'db Function,
    pub(crate) stage: Stage<'db>,
    pub(crate) body: &'db Body,
}

pub(crate) struct Exporter<'a, 'db> {
    pub(crate) db: &'db Database,
    pub(crate) skeleton: &'db Skeleton,
    pub(crate) provenance: &'a Provenance<'db>,
    pub(crate) entries: &'a [Entry<'db>],
}

/// The name of the layer, and the place in the input, of each op of an entry.
struct OpSources<'db> {
    names: Vec<Option<&'db str>>,
    ranges: Vec<Option<TextRange>>,
}

impl<'db> Exporter<'_, 'db> {
    /// Gives the output with its warnings.
    ///
    /// What reads only the bodies runs on another core, beside what needs the database: first the
    /// checks beside the names and the plans, and then the warnings beside the file.
    pub(crate) fn export(
        &self,
        format: Format,
        settings: &Settings,
        weights: Weights,
        observer: &dyn Observer,
    ) -> Result<(Output, Vec<Diagnostic>), Stop> {
        let _span = tracing::info_span!("export").entered();
        let (entries, checker, target) = (self.entries, self.checker(), settings.target);
        let ((refusals, uses), (sources, plans)) = beside(
            || (checker.refusals(), def_uses(entries)),
            || (self.op_sources(), self.plans()),
        );
        let errors = self.errors_of(refusals);
        if !errors.is_empty() {
            return Err(Stop::Failed(errors));
        }
        let output = || -> Result<Output, Stop> {
            let deferred = match format {
                Format::Tflite => self.deferred(&plans, settings.max_held),
                Format::Mlir => DeferredWeights::default(),
            };
            let values = if deferred.is_empty() {
                self.values(&plans, weights, observer)?
            } else {
                // Deferred weights will need the checkpoint, and the steps on the way to their scales.
                self.sweep(&plans);
                let held = plans.iter().filter(|(constant, _)| !deferred.contains_key(constant));
                self.compute(&Vec::from_iter(held.cloned()), Weights::Keep, observer)?
            };
            self.check_scales(&values)?;
            Ok(match format {
                Format::Tflite => Output::Tflite {
                    head: Bytes::new(),
                    file: self.tflite(sources, &uses, &values, &deferred)?,
                },
                Format::Mlir => self.mlir(&values),
            })
        };
        let (gaps, output) = beside(|| gaps(entries, &uses, target), output);
        Ok((output?, self.warnings_of(gaps)))
    }

    fn envelope(&self) -> &Envelope {
        static EMPTY: LazyLock<Envelope> = LazyLock::new(Envelope::default);
        self.db.envelope().unwrap_or(&EMPTY)
    }

    /// An initializer has none, and a file that was read has its own in the envelope.
    fn signatures(&self) -> impl Iterator<Item = Option<Signature>> {
        let initializers = self.provenance.module.initializers();
        let needs_signatures = self.db.envelope().is_none();
        let is_called = move |it: &Entry<'_>| {
            needs_signatures && !initializers.contains(&it.function.header.name)
        };
        let is_lone = self.entries.iter().filter(|it| is_called(it)).count() == 1;
        self.entries
            .iter()
            .map(move |it| is_called(it).then(|| Signature::new(&it.function.header, is_lone)))
    }

    /// Computes every constant that the store lacks, on all cores, and drops the ones it had spare.
    pub(crate) fn evaluate(
        &self,
        weights: Weights,
        observer: &dyn Observer,
    ) -> Result<Values, Stop> {
        self.values(&self.plans(), weights, observer)
    }

    fn plans(&self) -> Vec<(&Constant, Plan)> {
        let constants = self.entries.iter().flat_map(|entry| entry.body.constants());
        Planner::resume(self.db).plan_all(constants)
    }

    fn values(
        &self,
        planned: &[(&Constant, Plan)],
        weights: Weights,
        observer: &dyn Observer,
    ) -> Result<Values, Stop> {
        let values = self.compute(planned, weights, observer)?;
        self.sweep(planned);
        Ok(values)
    }

    fn sweep(&self, live: &[(&Constant, Plan)]) {
        self.db.store().sweep(&live.iter().map(|(_, plan)| plan.digest()).collect());
    }

    fn compute(
        &self,
        planned: &[(&Constant, Plan)],
        weights: Weights,
        observer: &dyn Observer,
    ) -> Result<Values, Stop> {
        let plans: Vec<&Plan> = planned.iter().map(|(_, plan)| plan).collect();
        let results = self.db.store().get_all(&plans, weights, observer)?;
        let mut values = Values::with_capacity_and_hasher(plans.len(), FxBuildHasher);
        let mut failures = FxHashMap::default();
        for (&(constant, _), result) in planned.iter().zip(results) {
            match result {
                Ok(tensor) => _ = values.insert(constant.clone(), tensor),
                Err(error) => _ = failures.insert(constant, error),
            }
        }
        if !failures.is_empty() {
            return Err(Stop::Failed(self.errors_of_constants(&failures)));
        }
        Ok(values)
    }

    fn op_sources(&self) -> Vec<OpSources<'db>> {
        let is_from_file = self.db.envelope().is_some();
        let of_entry = |&Entry { function, stage, body }: &Entry<'_>| {
            let passes_done = stage.passes_done(self.db);
            let source = |op: OpId| {
                // A constant is named after its first user, unless it had a name in a file that was read.
                if !is_from_file && body[op].kind.is(Traits::CONSTANT) {
                    return (None, None);
                }
                let sources = self.provenance.sources_of_output(&function.symbol, passes_done, op);
                (self.provenance.layer_name(&sources), sources.first().map(|it| it.range))
            };
            let (names, ranges) = (0..body.op_count()).map(OpId::new).map(source).unzip();
            OpSources { names, ranges }
        };
        self.entries.iter().map(of_entry).collect()
    }

    fn tflite(
        &self,
        sources: Vec<OpSources<'_>>,
        uses: &[DefUse],
        values: &Values,
        deferred: &DeferredWeights,
    ) -> Result<reknit_tflite::File, Stop> {
        let entries = self.entries.iter().zip(self.signatures()).zip(sources).zip(uses);
        let entries = entries.map(|(((entry, signature), sources), uses)| reknit_tflite::Entry {
            name: &entry.function.header.name,
            signature,
            body: entry.body,
            uses,
            op_names: sources.names,
            op_ranges: sources.ranges,
        });
        let envelope =
            match self.db.envelope() {
                Some(envelope) => envelope,
                None => &Envelope::from_module_attrs(&self.provenance.module.attrs).map_err(
                    |error| Diagnostic::error(format!("cannot convert the module: {error}")),
                )?,
            };
        Ok(reknit_tflite::write(&entries.collect::<Vec<_>>(), values, deferred, envelope))
    }

    fn mlir(&self, values: &Values) -> Output {
        let module = self.provenance.module;
        let headers: Vec<_> = self
            .entries
            .iter()
            .map(|it| without_notes(it.function.header.clone().retyped(it.body)))
            .collect();
        let functions = headers.iter().zip(self.entries.iter().map(|entry| Some(entry.body)));
        let resolver = Evaluated(values);
        let attrs = printed_attrs(self.db);
        let text = reknit_ir::print_module(module.name.as_deref(), &attrs, functions, &resolver);
        let builtins = |Entry { body, .. }: &Entry<'_>| {
            body.walk(Body::ENTRY).into_iter().filter(|&op| tfl::is_operator(&body[op])).count()
        };
        Output::Mlir { text, ops: self.entries.iter().map(builtins).sum() }
    }
}

fn def_uses(entries: &[Entry<'_>]) -> Vec<DefUse> {
    entries.iter().map(|entry| DefUse::new(entry.body)).collect()
}

/// Runs `aside` on another core, and `here` on this thread, which the database cannot leave.
fn beside<A: Send, B>(aside: impl FnOnce() -> A + Send, here: impl FnOnce() -> B) -> (A, B) {
    let mut from_aside = None;
    let from_here = rayon::in_place_scope(|scope| {
        scope.spawn(|_| from_aside = Some(aside()));
        here()
    });
    (from_aside.expect("a scope waits for its tasks"), from_here)
}

/// The attributes of the module in MLIR output. Those of a `.tflite` file hold its metadata.
pub(crate) fn printed_attrs(db: &Database) -> Attrs {
    db.envelope().map_or_else(|| db.module().attrs.clone(), Envelope::to_module_attrs)
}

struct Evaluated<'a>(&'a Values);

impl reknit_ir::Resolver for Evaluated<'_> {
    fn value(&self, constant: &Constant) -> Option<Tensor> {
        constant.literal().or_else(|| self.0.get(constant)).cloned()
    }
}
