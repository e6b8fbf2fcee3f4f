//! A constant with its slots filled in: all that is needed to compute it, and a digest of that.
//!
//! A body names a weight only by its slot. Plans join the two outside the passes, so a new weight
//! changes the plans that use it, and no body.
//!
//! A query plans the one constant that it asks about. Export and calibration need them all, so they
//! keep a table of plans from one revision to the next, and make again only those whose slots changed.

use std::{mem, sync::Arc};

use reknit_ir::{Constant, Recipe, Slot, SlotData, Source, Symbol};
use reknit_tensor::{DType, Digest, Dims, Tensor};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{
    Db,
    queries::{Func, slots},
};

/// A recipe that shrinks an operand by this factor is a summary of it.
const SUMMARY: usize = 8;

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
    Recipe {
        /// Its source is the recipe.
        constant: Constant,
        /// Those of the recipe's operands, followed by those of the constants within it.
        operands: SmallVec<[Plan; 2]>,
        /// Whether it is far smaller than what it is made from, as the peaks of a weight are.
        is_summary: bool,
    },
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

    /// A literal has been hashed already.
    pub(crate) fn of_literal(constant: &Constant) -> Option<Plan> {
        Some(Plan::new(Digest::of(constant), Derivation::Ready(constant.literal()?.clone())))
    }

    fn of_recipe(constant: &Constant, recipe: &Recipe, operands: SmallVec<[Plan; 2]>) -> Plan {
        let digests: SmallVec<[Digest; 4]> = operands.iter().map(Plan::digest).collect();
        let is_summary =
            recipe.operands.iter().any(|it| it.count() / SUMMARY >= constant.count().max(1));
        let derivation = Derivation::Recipe { constant: constant.clone(), operands, is_summary };
        Plan::new(Digest::of(&(&recipe.body, digests)), derivation)
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn shape(&self) -> &[usize] {
        match self.derivation() {
            Derivation::Ready(tensor) => tensor.shape(),
            Derivation::Payload { shape, .. } => shape,
            Derivation::Recipe { constant, .. } => constant.shape(),
        }
    }

    pub(crate) fn derivation(&self) -> &Derivation {
        &self.derivation
    }
}

impl PartialEq for Plan {
    fn eq(&self, other: &Plan) -> bool {
        self.digest() == other.digest()
    }
}

impl Eq for Plan {}

/// The constants that have been planned. Recipes share their operands, so without it a walk could
/// take exponential time.
#[derive(Default)]
pub(crate) struct PlanTable {
    /// Each comes after its operands.
    rows: Vec<Row>,
    positions: FxHashMap<Constant, usize>,
    /// Whether a slot may hold something else than the rows say.
    pub(crate) is_stale: bool,
}

struct Row {
    constant: Constant,
    /// The rows of the plans that a recipe is made from.
    operands: SmallVec<[usize; 2]>,
    plan: Option<Plan>,
    /// Whether it was asked for since [`PlanTable::age`].
    is_used: bool,
}

impl PlanTable {
    /// Ends a revision. The table starts anew once most of it is of constants that edits have removed.
    pub(crate) fn age(&mut self) {
        let mut is_live: Vec<bool> =
            self.rows.iter_mut().map(|row| mem::take(&mut row.is_used)).collect();
        for (at, row) in self.rows.iter().enumerate().rev() {
            if is_live[at] {
                row.operands.iter().for_each(|&operand| is_live[operand] = true);
            }
        }
        // A revision that planned nothing, as a broken one, is no reason to forget.
        let live = is_live.into_iter().filter(|&is_live| is_live).count();
        if live > 0 && 2 * live < self.rows.len() {
            *self = PlanTable::default();
        }
        self.is_stale = true;
    }
}

pub struct Planner<'db> {
    db: &'db dyn Db,
    table: PlanTable,
    /// Whether the table goes back to the store in the end.
    is_resumed: bool,
    slots: FxHashMap<Symbol, &'db [Option<Plan>]>,
}

impl<'db> Planner<'db> {
    /// A planner that knows nothing yet. It reads only the slots that it needs, as a query must.
    pub fn new(db: &'db dyn Db) -> Planner<'db> {
        Planner { db, table: PlanTable::default(), is_resumed: false, slots: FxHashMap::default() }
    }

    /// A planner that goes on where the last resumed one stopped. It is not for use within a query.
    pub fn resume(db: &'db dyn Db) -> Planner<'db> {
        let mut planner = Planner::new(db);
        planner.table = mem::take(&mut db.store().plans());
        if mem::take(&mut planner.table.is_stale) {
            planner.update();
        }
        planner.is_resumed = true;
        planner
    }

    /// Makes anew the plans of the slots that have changed, and of all that is made from them.
    fn update(&mut self) {
        let mut has_changed = vec![false; self.table.rows.len()];
        for at in 0..has_changed.len() {
            let Row { constant, operands, plan, .. } = &self.table.rows[at];
            has_changed[at] = if !operands.is_empty() {
                operands.iter().any(|&operand| has_changed[operand])
            } else if let Source::Slot(slot) = constant.source() {
                slot_plan(self.db, &mut self.slots, slot) != plan.as_ref()
            } else if let Source::Measured(name) = constant.source() {
                self.db.store().measured(*name) != *plan
            } else {
                false
            };
            if has_changed[at] {
                let (constant, operands) = (constant.clone(), operands.clone());
                self.table.rows[at].plan = self.derive(&constant, &operands);
            }
        }
    }

    /// The plan of each of `constants` that has one.
    pub fn plan_all<'c>(
        &mut self,
        constants: impl Iterator<Item = &'c Constant>,
    ) -> Vec<(&'c Constant, Plan)> {
        constants.filter_map(|constant| Some((constant, self.plan(constant)?))).collect()
    }

    /// None if a weight was elided, or if a slot no longer exists while salsa checks an old query.
    pub fn plan(&mut self, constant: &Constant) -> Option<Plan> {
        let at = self.position(constant);
        let row = &mut self.table.rows[at];
        row.is_used = true;
        row.plan.clone()
    }

    /// The row of a constant, which is added if it is new.
    fn position(&mut self, constant: &Constant) -> usize {
        if let Some(&at) = self.table.positions.get(constant) {
            return at;
        }
        let mut operands = SmallVec::new();
        if let Source::Recipe(recipe) = constant.source() {
            let constants = recipe.operands.iter().chain(recipe.body.constants());
            operands.extend(constants.map(|operand| self.position(operand)));
        }
        let plan = self.derive(constant, &operands);
        let PlanTable { rows, positions, .. } = &mut self.table;
        positions.insert(constant.clone(), rows.len());
        rows.push(Row { constant: constant.clone(), operands, plan, is_used: false });
        rows.len() - 1
    }

    /// The plan of a constant whose `operands` have their rows.
    fn derive(&mut self, constant: &Constant, operands: &[usize]) -> Option<Plan> {
        match constant.source() {
            Source::Literal(tensor) => Some(Plan::ready(tensor)),
            Source::Slot(slot) => slot_plan(self.db, &mut self.slots, slot).cloned(),
            Source::Measured(name) => {
                self.db.report_untracked_read();
                self.db.store().measured(*name)
            }
            Source::Parameter(_) => unreachable!("a template is bound before it is evaluated"),
            Source::Recipe(recipe) => {
                let operands = operands.iter().map(|&at| self.table.rows[at].plan.clone());
                Some(Plan::of_recipe(constant, recipe, operands.collect::<Option<_>>()?))
            }
        }
    }
}

impl Drop for Planner<'_> {
    fn drop(&mut self) {
        if self.is_resumed {
            *self.db.store().plans() = mem::take(&mut self.table);
        }
    }
}

/// What a slot holds now. `known` has the slots of the functions that were asked for before.
fn slot_plan<'db>(
    db: &'db dyn Db,
    known: &mut FxHashMap<Symbol, &'db [Option<Plan>]>,
    Slot { owner, index }: &Slot,
) -> Option<&'db Plan> {
    let plans =
        known.entry(owner.clone()).or_insert_with(|| slots(db, Func::new(db, owner.clone())));
    plans.get(*index as usize)?.as_ref()
}
