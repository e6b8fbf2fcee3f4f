//! A loop or a branch with marked ops in it gets a *mirror* on the host: an op of the same kind,
//! which the device tells which way to go.

use reknit_ir::{BlockId, IntoOp, Op, OpId, SmolStr, Values, tf};
use reknit_rewrite::Builder;

use super::Extraction;
use crate::fault::Result;

pub(super) fn can_mirror(op: &Op) -> bool {
    [tf::IfRegion::KIND, tf::CaseRegion::KIND, tf::WhileRegion::KIND].contains(&op.kind)
}

impl Extraction<'_, '_> {
    /// Moves the marked ops in the regions of `id` into a mirror. That stands before `id`, until it
    /// is moved like any marked op.
    pub(super) fn mirror_control_flow(&mut self, id: OpId) -> Result<()> {
        let (body, op) = (self.editor.body(), self.editor.body()[id].clone());
        let has_host = |&region: &BlockId| body.ops(region).any(|it| self.sides.is_host_op(it));
        if self.sides.is_host_op(id) || !op.regions.iter().any(has_host) {
            return Ok(());
        }
        // Transfers are effects.
        let stateful = op.with_attr("is_stateless", false);
        self.editor.set_attrs(id, stateful.attrs.clone());

        let (mut regions, mut ends) = (Vec::new(), Vec::new());
        for (at, &region) in op.regions.iter().enumerate() {
            let block = self.editor.add_block([]);
            regions.push(block);
            ends.push(match op.kind == tf::WhileRegion::KIND && at == 0 {
                true => self.mirror_condition(region, block),
                false => self.end_with(block, Values::new()),
            });
        }
        for (&region, end) in op.regions.iter().zip(ends) {
            self.move_marked(region, end)?;
        }

        let mirror = match stateful.view::<tf::WhileRegion>() {
            Some(it) => {
                tf::WhileRegion { input: Values::new(), shape_invariant: None, ..it }.into_op()
            }
            None => {
                let own = stateful.attrs.iter().filter(|(name, _)| op.kind.has_attr(name));
                Op { attrs: own.cloned().collect(), ..stateful.clone() }
            }
        };
        let mirror = self.editor.insert(id, Op { regions: regions.into(), ..mirror }, []);
        self.sides.settle(self.editor.body(), &[mirror]);
        Ok(())
    }

    /// Makes the host's condition give what the device's does. Gives the first op that it has then.
    fn mirror_condition(&mut self, of_device: BlockId, of_host: BlockId) -> OpId {
        let key = SmolStr::from(format!("while_condition_channel_{}", self.channels.next()));
        let body = self.editor.body();
        let (input, ending) = (body.results(of_device)[0], body.terminator(of_device));
        let types = body.types(&[input]);
        if let Some(ending) = ending {
            self.editor.before(ending).build_effect(tf::XlaSendToHost { input, key: key.clone() });
        }
        let receive = self.editor.append(of_host, self.channels.receive(key), types);
        self.end_with(of_host, self.editor.body()[receive].results.clone());
        receive
    }

    fn end_with(&mut self, block: BlockId, values: Values) -> OpId {
        self.editor.append(block, tf::Yield { values }.into_op(), Vec::new())
    }
}
