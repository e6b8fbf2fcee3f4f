//! Measures the inputs of layers, and finds from them how to round their weights.

use std::{cell::RefCell, sync::Arc};

use rayon::prelude::*;
use reknit_db::{Db, Plan, Planner};
use reknit_eval::Stage;
use reknit_ir::{Body, Constant, DefUse, Op, OpId, Source, Value, tfl};
use reknit_quantize::{FilterRows, Moments, Site};
use reknit_rewrite::{Tuning, Tunings};
use reknit_tensor::Digest;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Bound, Calibration, Meter, cannot_run};
use crate::{
    Outdated, Phase,
    compiler::Stop,
    quantize::model::{Model, Run},
};

/// About so many rows of a layer's input tell its moments well enough.
const ROWS: usize = 2048;
/// The pixels of an image are alike, but each token of a text tells something new.
const MIN_ROWS_PER_SAMPLE: usize = 64;
const MIN_DENSE_ROWS_PER_SAMPLE: usize = 256;
/// The rows of so many samples are held, and added at once. The sums thus do not depend on the threads.
const BATCH: usize = 8;

/// A function, and its calibration unless it has no samples.
pub(crate) type Measured<'a> = (&'a Body, Option<&'a Calibration>);

/// Layers that must be tuned alike: those with equal weights, in any entry, since the file holds such weights
/// once; and dense layers with one input, since that is balanced once.
#[derive(Default)]
struct Family {
    /// In the order in which they run, each with the index of its function.
    sites: Vec<(usize, Site)>,
    /// The distinct ones.
    filters: Vec<Plan>,
}

impl Family {
    /// The sites in the functions that have samples.
    fn measured_sites(&self, functions: &[Measured<'_>]) -> Vec<(usize, Site)> {
        self.sites.iter().copied().filter(|&(at, _)| functions[at].1.is_some()).collect()
    }
}

/// The search for the tuning of a family.
struct Search<'a> {
    family: &'a Family,
    /// Its measured sites.
    sites: Vec<(usize, Site)>,
    /// These are dropped once the samples have passed the last site, and the tuning is made of them.
    moments: Option<Moments>,
    tuning: Option<Tuning>,
}

impl Meter<'_> {
    /// The tunings of each function.
    pub(crate) fn tune(&self, functions: &[Measured<'_>]) -> Result<Vec<Tunings>, Stop> {
        let (known, families) = (&self.compiler.measurements, self.families(functions));
        let key = |family: &Family| {
            let site = |&(at, site): &(usize, Site)| {
                let (body, calibration) = functions[at];
                let input = calibration.map(|it| it.digests[site.input.index()]);
                (input, &body[site.op].attrs, site.is_tied)
            };
            let filters = Vec::from_iter(family.filters.iter().map(Plan::digest));
            Digest::of(&("tuning", Vec::from_iter(family.sites.iter().map(site)), filters))
        };
        let tuning = |family| known.get::<Option<Arc<Tuning>>>(key(family));
        let missing: Vec<&Family> = families.iter().filter(|it| tuning(it).is_none()).collect();
        for (family, found) in missing.iter().zip(self.find_tunings(functions, &missing)?) {
            known.put(key(family), found.map(Arc::new));
        }
        // The passes get the tunings' constants by names that no weight has a part in. New weights thus
        // run them again only if a layer gets other ops.
        let scope =
            functions.iter().map(|&(body, known)| (body, known.map(|it| it.samples.digest)));
        let scope = Digest::of(&Vec::from_iter(scope));
        let (mut by_filter, mut literals) = (FxHashMap::default(), FxHashMap::default());
        for family in &families {
            let Some(tuning) = tuning(family).and_then(|it| Option::clone(&it)) else { continue };
            let named = Arc::new(tuning.map(|literal| {
                let name = Digest::of(&(scope, literals.len()));
                literals.insert(name, literal.clone());
                Constant::new(literal.dtype(), literal.shape(), Source::Measured(name))
            }));
            by_filter.extend(family.filters.iter().map(|it| (it.digest(), named.clone())));
        }
        self.compiler.db.store().set_measured(literals);
        // A filter has its tuning also where it is only a table, or else it would be stored twice.
        let mut planner = Planner::resume(&self.compiler.db);
        let of_function = |&(body, _): &Measured<'_>| {
            let tuned = |op: &Op| {
                let weights = op.constant().filter(|it| it.shape().len() > 1)?;
                Some((op.results[0], by_filter.get(&planner.plan(weights)?.digest())?.clone()))
            };
            body.ops(Body::ENTRY).map(|op| &body[op]).filter_map(tuned).collect()
        };
        Ok(functions.iter().map(of_function).collect())
    }

    fn families(&self, functions: &[Measured<'_>]) -> Vec<Family> {
        let (mut planner, mut members) = (Planner::resume(&self.compiler.db), Vec::new());
        for (at, &(body, _)) in functions.iter().enumerate() {
            let uses = DefUse::new(body);
            for site in Site::all(body, &uses) {
                let filter = uses
                    .def(site.filter)
                    .and_then(|it| body[it].constant())
                    .expect("a site has a constant");
                members.extend(planner.plan(filter).map(|plan| (at, site, plan)));
            }
        }
        // A forest of the members, in which each leads to an earlier one of its family.
        let (mut parents, mut first_with) =
            (Vec::from_iter(0..members.len()), FxHashMap::default());
        let root = |parents: &[usize], member| {
            std::iter::successors(Some(member), |&it: &usize| {
                Some(parents[it]).filter(|&up| up != it)
            })
            .last()
        };
        for (member, &(at, site, ref filter)) in members.iter().enumerate() {
            let is_dense = functions[at].0[site.op].kind == tfl::FullyConnected::KIND;
            let input = Digest::of(&(
                at,
                site.input,
                functions[at].0[site.filter].shape().and_then(<[_]>::last),
            ));
            for tie in [filter.digest()].into_iter().chain(Some(input).filter(|_| is_dense)) {
                let roots = [*first_with.entry(tie).or_insert(member), member]
                    .map(|it| root(&parents, it).unwrap_or(it));
                parents[roots[0].max(roots[1])] = roots[0].min(roots[1]);
            }
        }
        let mut families = Vec::from_iter(members.iter().map(|_| Family::default()));
        for (member, (at, site, filter)) in members.into_iter().enumerate() {
            let family = &mut families[root(&parents, member).unwrap_or(member)];
            family.sites.push((at, site));
            if first_with[&filter.digest()] == member {
                family.filters.push(filter);
            }
        }
        families.retain(|it| !it.sites.is_empty());
        families
    }

    fn find_tunings(
        &self,
        functions: &[Measured<'_>],
        families: &[&Family],
    ) -> Result<Vec<Option<Tuning>>, Stop> {
        let mut searches = Vec::new();
        for family in families {
            let sites = family.measured_sites(functions);
            let moments = sites.first().and_then(|&(at, site)| {
                let (body, calibration) = functions[at];
                Some(Moments::new(site.row(body), calibration?.samples.evidence))
            });
            searches.push(Search { family, sites, moments, tuning: None });
        }
        for (at, &(body, calibration)) in functions.iter().enumerate() {
            if let Some(calibration) = calibration {
                self.search_in(at, body, &calibration.samples, &mut searches)?;
            }
        }
        Ok(searches.into_iter().map(|it| it.tuning).collect())
    }

    /// Runs the function with this index on its samples, as far as its last layer that is searched for.
    fn search_in(
        &self,
        function: usize,
        body: &Body,
        samples: &Bound,
        searches: &mut [Search<'_>],
    ) -> Result<(), Stop> {
        let (mut sites, mut layers) = (SitesByInput::default(), FxHashSet::default());
        for (index, search) in searches.iter().enumerate() {
            for &(_, site) in search.sites.iter().filter(|(owner, _)| *owner == function) {
                layers.insert(site.op);
                let of_input = sites.entry(site.input).or_default();
                if of_input.last().is_none_or(|&(last, _)| last != index) {
                    of_input.push((index, site));
                }
            }
        }
        let end = body.ops(Body::ENTRY).filter(|op| layers.contains(op)).last();
        let mut runs = Run::of_each(&samples.arguments);
        // Of a sample that is held out, only the state that it leaves is of use.
        let has_state = reknit_eval::has_state(body);
        runs.retain(|run| has_state || !samples.is_held_out(run.sample));
        if end.is_none() || runs.is_empty() {
            return Ok(());
        }
        self.on_stages(Phase::Tuning, body, &mut runs, end, |model, stage, runs| {
            for batch in runs.chunk_by_mut(|a, b| a.sample / BATCH == b.sample / BATCH) {
                let count = searches.len();
                let rows = self.on_runs(model, batch, |run| {
                    rows_of_stage(model, stage, run, samples, &sites, count)
                })?;
                let add = |(index, search): (usize, &mut Search<'_>)| {
                    let rows = Vec::from_iter(rows.iter().map(|it| &it[index][..])).concat();
                    search.moments.as_mut().map_or(Ok(()), |it| it.add(&rows))
                };
                let added = searches.par_iter_mut().enumerate().with_max_len(1).try_for_each(add);
                added.map_err(|it| cannot_run(&it))?;
            }
            let passed = FxHashSet::from_iter(stage.ops.iter().copied());
            self.conclude(searches, function, |op| passed.contains(&op))
        })?;
        self.conclude(searches, function, |_| true)
    }

    /// Makes the tuning of each family whose last site is in `function` and has been passed.
    fn conclude(
        &self,
        searches: &mut [Search<'_>],
        function: usize,
        is_passed: impl Fn(OpId) -> bool,
    ) -> Result<(), Stop> {
        let (store, observer) = (self.compiler.db.store(), self.observer);
        let is_due = |search: &&mut Search<'_>| {
            search.sites.last().is_some_and(|&(at, site)| at == function && is_passed(site.op))
        };
        let conclude = |search: &mut Search<'_>| {
            Outdated::check(observer)?;
            let Some(moments) = search.moments.take() else { return Ok(()) };
            // What balances one input would unbalance another.
            let (first, first_site) = search.sites[0];
            let has_one_input = search
                .sites
                .iter()
                .all(|&(at, site)| (at, site.input) == (first, first_site.input));
            let mut dense = FilterRows::default();
            for filter in search.family.filters.iter().filter(|_| has_one_input) {
                if let &[units, _] = filter.shape() {
                    let added = dense.add(units, |rows| store.rows(filter, rows));
                    added.map_err(|it| cannot_run(&it))?;
                }
            }
            let is_tied = search.family.sites.iter().any(|(_, site)| site.is_tied);
            search.tuning = moments.tuning(&dense, is_tied);
            Ok(())
        };
        let due = Vec::from_iter(searches.iter_mut().filter(is_due));
        due.into_par_iter().with_max_len(1).try_for_each(conclude)
    }
}

/// Layers by their input, each after the index of its search.
type SitesByInput = FxHashMap<Value, Vec<(usize, Site)>>;

/// Takes `run` through a stage. Gives, for each of so many searches, some rows of the inputs of its layers.
fn rows_of_stage(
    model: &Model<'_>,
    stage: &Stage,
    run: &mut Run,
    samples: &Bound,
    sites: &SitesByInput,
    searches: usize,
) -> reknit_tensor::Result<Vec<Vec<f32>>> {
    let (body, at, rows) = (model.body, run.sample, RefCell::new(vec![Vec::new(); searches]));
    let most = |site: Site| {
        let is_dense = body[site.op].kind == tfl::FullyConnected::KIND;
        let least = if is_dense { MIN_DENSE_ROWS_PER_SAMPLE } else { MIN_ROWS_PER_SAMPLE };
        least.max(ROWS / samples.arguments.len())
    };
    model.advance(stage, run, &|value, tensor| {
        let sites = sites.get(&value).filter(|_| !samples.is_held_out(at));
        for &(search, site) in sites.into_iter().flatten() {
            // If the input does not fit, the layer itself fails when it runs.
            let picked = site.rows(body, &tensor, most(site), at).unwrap_or_default();
            rows.borrow_mut()[search].extend(picked);
        }
        tensor
    })?;
    Ok(rows.into_inner())
}
