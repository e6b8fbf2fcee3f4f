//! Measures the inputs of layers, and finds from them how to round their weights.

use std::{cell::RefCell, sync::Arc};

use rayon::prelude::*;
use reknit_db::Planner;
use reknit_ir::{Body, Constant, DefUse, Op, Value, tfl};
use reknit_quantize::{Moments, Site};
use reknit_rewrite::{Tuning, Tunings};
use reknit_tensor::Digest;
use rustc_hash::FxHashMap;

use super::{Bound, Calibration, Meter, cannot_run};
use crate::{Outdated, Phase, compiler::Stop};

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
struct Family<'a> {
    /// Each with the index of its function.
    sites: Vec<(usize, Site)>,
    /// The distinct ones, by the digests of their plans.
    filters: Vec<(Digest, &'a Constant)>,
}

impl Meter<'_> {
    /// The tunings of each function.
    pub(crate) fn tune(&self, functions: &[Measured<'_>]) -> Result<Vec<Tunings>, Stop> {
        let (known, families) = (&self.compiler.measurements, self.families(functions));
        let key = |family: &Family<'_>| {
            let site = |&(at, site): &(usize, Site)| {
                let (body, calibration) = functions[at];
                let input = calibration.map(|it| it.digests[site.input.index()]);
                (input, &body[site.op].attrs, site.is_tied)
            };
            let filters = Vec::from_iter(family.filters.iter().map(|(digest, _)| digest));
            Digest::of(&("tuning", Vec::from_iter(family.sites.iter().map(site)), filters))
        };
        let tuning = |family| known.get::<Option<Arc<Tuning>>>(key(family));
        let missing: Vec<&Family<'_>> = families.iter().filter(|it| tuning(it).is_none()).collect();
        for (family, found) in missing.iter().zip(self.find_tunings(functions, &missing)?) {
            known.put(key(family), found.map(Arc::new));
        }
        let mut by_filter = FxHashMap::default();
        for family in &families {
            let Some(tuning) = tuning(family).and_then(|it| Option::clone(&it)) else { continue };
            by_filter.extend(family.filters.iter().map(|&(digest, _)| (digest, tuning.clone())));
        }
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

    fn families<'a>(&self, functions: &[Measured<'a>]) -> Vec<Family<'a>> {
        let (mut planner, mut members) = (Planner::resume(&self.compiler.db), Vec::new());
        for (at, &(body, _)) in functions.iter().enumerate() {
            let uses = DefUse::new(body);
            for site in Site::all(body, &uses) {
                let filter = uses
                    .def(site.filter)
                    .and_then(|it| body[it].constant())
                    .expect("a site has a constant");
                members
                    .extend(planner.plan(filter).map(|plan| (at, site, (plan.digest(), filter))));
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
        for (member, &(at, site, (digest, filter))) in members.iter().enumerate() {
            let is_dense = functions[at].0[site.op].kind == tfl::FullyConnected::KIND;
            let input = Digest::of(&(at, site.input, filter.shape().last()));
            for tie in [digest].into_iter().chain(Some(input).filter(|_| is_dense)) {
                let roots = [*first_with.entry(tie).or_insert(member), member]
                    .map(|it| root(&parents, it).unwrap_or(it));
                parents[roots[0].max(roots[1])] = roots[0].min(roots[1]);
            }
        }
        let mut families = Vec::from_iter(members.iter().map(|_| Family::default()));
        for (member, &(at, site, filter)) in members.iter().enumerate() {
            let family = &mut families[root(&parents, member).unwrap_or(member)];
            family.sites.push((at, site));
            if first_with[&filter.0] == member {
                family.filters.push(filter);
            }
        }
        families.retain(|it| !it.sites.is_empty());
        families
    }

    fn find_tunings(
        &self,
        functions: &[Measured<'_>],
        families: &[&Family<'_>],
    ) -> Result<Vec<Option<Tuning>>, Stop> {
        let row = |family: &Family<'_>| family.sites[0].1.row(functions[family.sites[0].0].0);
        let mut moments: Vec<Moments> = families.iter().map(|it| Moments::new(row(it))).collect();
        for (at, &function) in functions.iter().enumerate() {
            let mut sites: FxHashMap<Value, Vec<(usize, Site)>> = FxHashMap::default();
            for (index, family) in families.iter().enumerate() {
                for &(_, site) in family.sites.iter().filter(|(owner, _)| *owner == at) {
                    let of_input = sites.entry(site.input).or_default();
                    if of_input.last().is_none_or(|&(last, _)| last != index) {
                        of_input.push((index, site));
                    }
                }
            }
            if let (body, Some(calibration)) = function
                && !sites.is_empty()
            {
                self.add_moments(body, calibration, &sites, &mut moments)?;
            }
        }
        let filters =
            self.computed(families.iter().flat_map(|it| &it.filters).map(|&(_, filter)| filter))?;
        let observer = self.observer;
        observer.enter(Phase::Tuning, families.len() as u64);
        let tune = |(family, moments): (&&Family<'_>, Moments)| {
            Outdated::check(observer)?;
            // What balances one input would unbalance another.
            let mut inputs = family
                .sites
                .iter()
                .filter(|(at, _)| functions[*at].1.is_some())
                .map(|(at, site)| (at, site.input));
            let has_one_input = inputs.next().is_some_and(|first| inputs.all(|it| it == first));
            let dense = family
                .filters
                .iter()
                .filter(|(_, filter)| has_one_input && filter.shape().len() == 2);
            let dense = Vec::from_iter(dense.map(|(_, filter)| filters[*filter].clone()));
            let tuning = moments.tuning(&dense, family.sites.iter().any(|(_, site)| site.is_tied));
            observer.advance(1);
            Ok(tuning)
        };
        families.par_iter().zip(moments).with_max_len(1).map(tune).collect()
    }

    /// Runs a function on its samples. `sites` has, by their input, the layers and the index of their moments.
    fn add_moments(
        &self,
        body: &Body,
        calibration: &Calibration,
        sites: &FxHashMap<Value, Vec<(usize, Site)>>,
        moments: &mut [Moments],
    ) -> Result<(), Stop> {
        let (model, samples) = (self.loaded(body)?, &calibration.samples.arguments);
        let most = |site: Site| {
            let is_dense = body[site.op].kind == tfl::FullyConnected::KIND;
            (ROWS / samples.len()).max(if is_dense {
                MIN_DENSE_ROWS_PER_SAMPLE
            } else {
                MIN_ROWS_PER_SAMPLE
            })
        };
        let families = moments.len();
        self.observer.enter(Phase::Tuning, samples.len() as u64);
        for start in (0..samples.len()).step_by(BATCH) {
            let batch = start..samples.len().min(start + BATCH);
            let rows = self.on_some(&model, samples, batch, |at, arguments| {
                let rows = RefCell::new(vec![Vec::new(); families]);
                if Bound::is_held_out(at) {
                    // Only the state that it leaves is of use.
                    model
                        .session
                        .as_ref()
                        .map(|_| model.run(arguments, &|_, it| it))
                        .transpose()?;
                    return Ok(rows.into_inner());
                }
                model.run(arguments, &|value, tensor| {
                    for &(family, site) in sites.get(&value).into_iter().flatten() {
                        // If the input does not fit, the layer itself fails next.
                        rows.borrow_mut()[family]
                            .extend(site.rows(body, &tensor, most(site), at).unwrap_or_default());
                    }
                    tensor
                })?;
                Ok(rows.into_inner())
            })?;
            let add = |(family, moments): (usize, &mut Moments)| {
                moments.add(&Vec::from_iter(rows.iter().map(|it| &it[family][..])).concat())
            };
            moments
                .par_iter_mut()
                .enumerate()
                .with_max_len(1)
                .try_for_each(add)
                .map_err(|it| cannot_run(&it))?;
        }
        Ok(())
    }
}
