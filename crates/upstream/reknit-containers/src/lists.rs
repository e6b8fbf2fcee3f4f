//! A list becomes two values: its buffer, and the number of rows that are in use.

mod ops;

use reknit_ir::{BlockId, Body, Op, OpId, Symbol, Type, Value, tf};
use reknit_rewrite::{Action, MemberId, ModuleEditor, Pass, RuleName};
use reknit_tensor::DType;
use rustc_hash::FxHashMap;

use crate::{
    ahead::Lookahead,
    buffer::BufferBuilder,
    functions::{self, Fault, Versions},
};

/// An op on a tensor list → slices and updates of a buffer, with a length beside it.
const STEP: RuleName = RuleName("decompose_list");

pub(crate) static PASS: Pass = Pass {
    name: "tf-tensor-list-ops-decomposition",
    summary: "Turns each tensor list into a buffer and a length.",
    action: Action::Module(decompose),
    steps: &[STEP],
    folds: false,
    ..Pass::PLAIN
};

/// What goes with a buffer.
#[derive(Clone, Copy)]
struct List {
    length: Value,
    /// Whether all rows are in use, so that nothing can be pushed or popped.
    is_full: bool,
}

type Lists = FxHashMap<Value, List>;

/// The lists among some values: the position of each, its buffer's type, and whether it is full.
type Layout = Vec<(usize, Type, bool)>;

struct Decomposer<'m, 'a> {
    module: &'m mut ModuleEditor<'a>,
    ahead: Lookahead<'a>,
    versions: Versions<Layout, Layout>,
    /// Those of full lists. Each gives its buffer, but only at the end: until then that is a list.
    stacks: Vec<(MemberId, OpId)>,
}

fn decompose(module: &mut ModuleEditor<'_>) {
    functions::from_roots(module, |module, roots| {
        let (ahead, versions) = (Lookahead::new(module), Versions::new("tensorlist_decomposed"));
        let mut decomposer = Decomposer { module, ahead, versions, stacks: Vec::new() };
        for root in roots {
            decomposer.ops(root, Body::ENTRY, &mut Lists::default(), false)?;
        }
        decomposer.stacks.into_iter().try_for_each(|(member, id)| {
            let buffer = module[member].body()[id].operands[0];
            let builder = BufferBuilder::new(&mut module[member].editor, STEP, id);
            builder.finish(&[buffer]).map_err(|message| Fault(member, id, message))
        })
    });
}

fn length_type() -> Type {
    Type::tensor(&[1], DType::I32)
}

/// The lists among `values`, and their lengths.
fn layout(body: &Body, values: &[Value], lists: &Lists) -> (Layout, Vec<Value>) {
    let found = values.iter().enumerate().filter_map(|(at, it)| Some((at, *it, *lists.get(it)?)));
    found.map(|(at, buffer, list)| ((at, body[buffer].clone(), list.is_full), list.length)).unzip()
}

impl Decomposer<'_, '_> {
    fn ops(
        &mut self,
        member: MemberId,
        block: BlockId,
        lists: &mut Lists,
        may_give_lists: bool,
    ) -> Result<(), Fault> {
        for id in self.module[member].body().ops(block).collect::<Vec<_>>() {
            let body = self.module[member].body();
            let (op, fault) = (body[id].clone(), |message| Fault(member, id, message));
            let takes_list = op.operands.iter().any(|it| lists.contains_key(it));
            if functions::has_flow_regions(&op) || !functions::callees(&op).is_empty() {
                self.carry(member, id, lists)?;
            } else if may_give_lists && body.terminator(block) == Some(id) {
                break;
            } else if op.kind == tf::TensorListStack::KIND
                && lists.get(&op.operands[0]).is_some_and(|it| it.is_full)
            {
                self.stacks.push((member, id));
            } else if takes_list || tf::is_list_op(op.kind) {
                let editor = &mut self.module[member].editor;
                let item = self.ahead.item_type(editor, &op);
                ops::replace(BufferBuilder::new(editor, STEP, id), &op, item, lists)
                    .map_err(fault)?;
            } else {
                op.regions.iter().try_for_each(|&it| self.ops(member, it, lists, false))?;
            }
        }
        Ok(())
    }

    /// Makes a block take and give a length for each list, after all else. Tells what it gives.
    fn block(
        &mut self,
        member: MemberId,
        block: BlockId,
        taken: &Layout,
        lists: &mut Lists,
    ) -> Result<Layout, Fault> {
        let editor = &mut self.module[member].editor;
        for (at, ty, is_full) in taken {
            let buffer = editor.body().arguments(block)[*at];
            editor.retype(buffer, ty.clone());
            let length = functions::add_argument(editor, block, length_type());
            lists.insert(buffer, List { length, is_full: *is_full });
        }
        self.ops(member, block, lists, true)?;
        let editor = &mut self.module[member].editor;
        let (given, lengths) = layout(editor.body(), editor.body().results(block), lists);
        if let Some(end) = editor.body().terminator(block).filter(|_| !given.is_empty()) {
            editor.begin(STEP, [end]);
            functions::widen(editor, end, &lengths, Vec::new(), &FxHashMap::default());
        }
        Ok(given)
    }

    fn version(
        &mut self,
        callee: &Symbol,
        op: &Op,
        taken: &Layout,
    ) -> Result<Option<(Symbol, Layout)>, Fault> {
        let (None, Some(original)) = (self.versions.get(callee, taken), self.module.find(callee))
        else {
            return Ok(self.versions.get(callee, taken));
        };
        let version = self.versions.open(self.module, (original, op), !taken.is_empty());
        let given = self.block(version, Body::ENTRY, taken, &mut Lists::default())?;
        Ok(Some(self.versions.close(self.module, (callee, op), (version, taken.clone()), given)))
    }

    /// Takes the lists through a loop, a branch or a call.
    fn carry(&mut self, member: MemberId, id: OpId, lists: &mut Lists) -> Result<(), Fault> {
        let body = self.module[member].body();
        let (op, fault) = (body[id].clone(), |message: &str| Fault(member, id, message.to_owned()));
        let (taken, lengths) = layout(body, functions::inputs(&op), lists);
        let (mut renamed, mut outcomes) = (FxHashMap::default(), Vec::new());
        for callee in functions::callees(&op) {
            match self.version(&callee, &op, &taken)? {
                Some((version, given)) => {
                    renamed.extend((version != callee).then_some((callee, version)));
                    outcomes.push(given);
                }
                None if taken.is_empty() => outcomes.push(Layout::new()),
                None => return Err(fault("a tensor list goes to a function without a body")),
            }
        }
        for &region in &op.regions {
            outcomes.push(self.block(member, region, &taken, lists)?);
        }
        if functions::is_loop(&op) {
            // The condition gives no results, but the loop may end before its first round.
            outcomes[0] = taken;
        }
        let given = outcomes.pop().unwrap_or_default();
        if outcomes.iter().any(|it| *it != given) {
            return Err(fault(
                "the tensor lists that meet here differ in capacity, in their items, or in whether they can grow",
            ));
        } else if given.is_empty() && lengths.is_empty() && renamed.is_empty() {
            return Ok(());
        }
        let editor = &mut self.module[member].editor;
        let mut types = editor.body().types(&op.results);
        given.iter().for_each(|(at, ty, _)| types[*at] = ty.clone());
        types.extend(given.iter().map(|_| length_type()));
        editor.begin(STEP, [id]);
        let new = functions::widen(editor, id, &lengths, types, &renamed);
        let (buffers, lengths) = editor.body()[new].results.split_at(op.results.len());
        for (&(at, _, is_full), &length) in given.iter().zip(lengths) {
            lists.insert(buffers[at], List { length, is_full });
        }
        Ok(())
    }
}
