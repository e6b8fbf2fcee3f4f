//! A constant with its slots filled in: all that is needed to compute it, and a digest of that.
//!
//! A body names a weight only by its slot. Plans join the two outside the passes, so a new weight
//! changes the plans that use it, and no body.

use std::sync::Arc;

use reknit_ir::{Constant, SlotData, Source};
use reknit_tensor::{DType, Digest, Dims, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Db,
    queries::{Func, slots},
};

/// Plans with equal digests give equal tensors, in any revision.
#[derive(Debug, Clone)]
pub struct Plan {
    digest: Digest,
    derivation: Arc<Derivation>,
}

#[derive(Debug)]
pub(crate) enum Derivation {
    Ready(Tensor),
    Payload {
        digest: Digest,
        skip: usize,
        dtype: DType,
        shape: Dims,
    },
    /// A constant whose source is a recipe, and the plans of the recipe's operands, followed by
    /// those of the constants within it.
    Recipe(Constant, Vec<Plan>),
}

impl Plan {
    fn new(digest: Digest, derivation: Derivation) -> Plan {
        Plan { digest, derivation: Arc::new(derivation) }
    }

    pub(crate) fn of_slot(slot: &SlotData, payloads: &[Digest], bound: &[Digest]) -> Option<Plan> {
        let (digest, skip, dtype, shape) = match slot {
            SlotData::Elided => return None,
            SlotData::Inline(tensor) => return Some(Plan::ready(tensor)),
            SlotData::Payload { index, skip, dtype, shape } => {
                (payloads[*index], *skip, dtype, shape)
            }
            SlotData::Bound { index, dtype, shape } => (bound[*index], 0, dtype, shape),
        };
        let derivation = Derivation::Payload { digest, skip, dtype: *dtype, shape: shape.clone() };
        Some(Plan::new(Digest::of(&(digest, skip, dtype, shape)), derivation))
    }

    fn ready(tensor: &Tensor) -> Plan {
        Plan::new(Digest::of(tensor), Derivation::Ready(tensor.clone()))
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub(crate) fn derivation(&self) -> &Derivation {
        &self.derivation
    }

    /// The digests of the payloads that it is made from.
    pub(crate) fn payloads(&self) -> FxHashSet<Digest> {
        let (mut pending, mut seen, mut found) =
            (vec![self], FxHashSet::default(), FxHashSet::default());
        while let Some(plan) = pending.pop() {
            match plan.derivation() {
                Derivation::Payload { digest, .. } => _ = found.insert(*digest),
                Derivation::Recipe(_, operands) if seen.insert(plan.digest()) => {
                    pending.extend(operands)
                }
                _ => {}
            }
        }
        found
    }
}

impl PartialEq for Plan {
    fn eq(&self, other: &Plan) -> bool {
        self.digest() == other.digest()
    }
}

impl Eq for Plan {}

pub struct Planner<'db> {
    db: &'db dyn Db,
    /// Recipes share their operands, so without this a walk could take exponential time.
    planned: FxHashMap<Constant, Plan>,
}

impl<'db> Planner<'db> {
    pub fn new(db: &'db dyn Db) -> Planner<'db> {
        Planner { db, planned: FxHashMap::default() }
    }

    /// The largest come first, so that no core is left with one at the end.
    pub fn plan_all<'c>(
        &mut self,
        constants: impl Iterator<Item = &'c Constant>,
    ) -> Vec<(&'c Constant, Plan)> {
        let mut plans: Vec<_> = constants.filter_map(|it| Some((it, self.plan(it)?))).collect();
        plans.sort_by_key(|(constant, plan)| (std::cmp::Reverse(constant.count()), plan.digest()));
        plans
    }

    /// None if a weight was elided, or if a slot no longer exists while salsa checks an old query.
    pub fn plan(&mut self, constant: &Constant) -> Option<Plan> {
        let recipe = match constant.source() {
            Source::Literal(tensor) => return Some(Plan::ready(tensor)),
            Source::Slot(slot) => {
                let owner = Func::new(self.db, slot.owner.clone());
                return slots(self.db, owner).get(slot.index as usize)?.clone();
            }
            Source::Recipe(recipe) => recipe,
        };
        if let Some(plan) = self.planned.get(constant) {
            return Some(plan.clone());
        }
        let operands: Vec<Plan> = recipe
            .operands
            .iter()
            .chain(recipe.body.constants())
            .map(|it| self.plan(it))
            .collect::<Option<_>>()?;
        let digest =
            Digest::of(&(&recipe.body, operands.iter().map(Plan::digest).collect::<Vec<_>>()));
        let plan = Plan::new(digest, Derivation::Recipe(constant.clone(), operands));
        self.planned.insert(constant.clone(), plan.clone());
        Some(plan)
    }
}
