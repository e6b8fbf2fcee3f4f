//! Moves the marked ops of a block to the host, a *group* at a time. Each group takes one transfer
//! to the host, and one back.
//!
//! A group is mostly one op. But XLA must infer the shapes that come back from those that it sent.
//! So ops that hand on a tensor of unknown shape stay together, and are sent all of their operands,
//! even those that the host has anyway.

use reknit_ir::{BlockId, Op, OpId, SmolStr, Value, Values, tf, tf_device};
use reknit_rewrite::Builder;
use rustc_hash::FxHashSet;

use super::{
    Extraction, MARK, shape_function,
    sides::{can_cross, is_dynamic},
    unmark,
};
use crate::{
    fault::Result,
    scope::{inputs_of, with_nested},
};

/// What leaves a group.
struct Exits {
    /// Whether the group hands on a value of unknown shape.
    is_dynamic: bool,
    /// The operands that are to be the device's copy of a result: each with its op and position.
    uses: Vec<(Value, OpId, usize)>,
}

impl Extraction<'_, '_> {
    /// Moves the marked ops of `block` before `end`, which is on the host.
    pub(super) fn move_marked(&mut self, block: BlockId, end: OpId) -> Result<()> {
        let mut group = Vec::new();
        for op in self.editor.body().ops(block).collect::<Vec<_>>() {
            if !group.is_empty() && self.ends_before(&group, op) {
                self.move_group(&std::mem::take(&mut group), end)?;
            }
            if self.sides.is_host_op(op) {
                group.push(op);
                if self.is_complete(&group) {
                    self.move_group(&std::mem::take(&mut group), end)?;
                }
            }
        }
        if group.is_empty() { Ok(()) } else { self.move_group(&group, end) }
    }

    fn ends_before(&self, group: &[OpId], next: OpId) -> bool {
        let body = self.editor.body();
        let inner = with_nested(body, &[next]);
        let mut operands = inner.iter().flat_map(|&op| &body[op].operands);
        if !self.sides.is_host_op(next) {
            return operands.any(|it| group.iter().any(|&op| body[op].results.contains(it)));
        }
        // A mirror waits for the device, which must not be waiting for the group's results then.
        self.is_mirror(next) || !operands.any(|&it| is_dynamic(&body[it]))
    }

    /// A group stays open while only other ops of the host want its values of unknown shape.
    fn is_complete(&self, group: &[OpId]) -> bool {
        let mut uses = self.exits(group).uses;
        uses.retain(|it| is_dynamic(&self.editor.body()[it.0]));
        uses.is_empty() || uses.iter().any(|it| !self.sides.is_host_op(it.1))
    }

    fn is_mirror(&self, host_op: OpId) -> bool {
        self.editor.body()[host_op].attrs.get(MARK).is_none()
    }

    fn has_dynamic_results(&self, op: OpId) -> bool {
        let body = self.editor.body();
        body[op].results.iter().any(|&it| is_dynamic(&body[it]))
    }

    fn exits(&self, group: &[OpId]) -> Exits {
        let body = self.editor.body();
        let inner: FxHashSet<OpId> = with_nested(body, group).into_iter().collect();
        let uses_of = |&value: &Value| {
            self.editor.operand_uses(value).into_iter().map(move |(op, at)| (value, op, at))
        };
        let results = group.iter().flat_map(|&op| &body[op].results);
        let mut uses: Vec<_> =
            results.flat_map(uses_of).filter(|it| !inner.contains(&it.1)).collect();
        let is_dynamic = uses.iter().any(|it| is_dynamic(&body[it.0]));
        let wants_copy = |user: OpId| match self.sides.is_host_op(user) {
            true => is_dynamic || self.has_dynamic_results(user),
            // The host can give a result of the cluster itself, unless it has only a part of that.
            false => self.sides.maps || body[user].kind != tf_device::Return::KIND,
        };
        uses.retain(|&(value, user, _)| can_cross(&body[value]) && wants_copy(user));
        Exits { is_dynamic, uses }
    }

    /// The values that the device sends for `group`.
    fn entries(&self, group: &[OpId], is_dynamic: bool) -> Vec<Value> {
        let body = self.editor.body();
        let own = body.block_of(group[0]).map_or(&[][..], |block| body.arguments(block));
        // The argument of an outer loop is sent once for each of its turns, with the mirror there.
        let is_due = |value: Value| self.editor.uses().def(value).is_some() || own.contains(&value);
        let is_sent = |value: Value| match is_dynamic {
            true => !self.sides.has_departed(value),
            false => self.sides.is_device_value(value) && is_due(value),
        };
        let mut inputs = inputs_of(body, group);
        inputs.retain(|&it| can_cross(&body[it]) && is_sent(it));
        inputs
    }

    fn move_group(&mut self, group: &[OpId], end: OpId) -> Result<()> {
        let Exits { is_dynamic, uses } = self.exits(group);
        let inputs = self.entries(group, is_dynamic);
        let mut outputs: Vec<Value> = uses.iter().map(|it| it.0).collect();
        outputs.dedup();
        let mut reply = None;
        if !inputs.is_empty() || !outputs.is_empty() {
            let [send_key, recv_key] = self.keys(group, &inputs);
            let copies = self.call_host(group, &inputs, &outputs, [&send_key, &recv_key])?;
            for (value, user, at) in uses {
                let position = outputs.iter().position(|&it| it == value);
                position.into_iter().for_each(|it| self.editor.set_operand(user, at, copies[it]));
            }
            self.receive(group, &inputs, send_key, end);
            reply = (!outputs.is_empty()).then(|| self.channels.send(recv_key, &outputs));
        }
        for &op in group {
            self.editor.move_before(op, end);
            self.editor.set_attrs(op, self.editor.body()[op].attrs.without("device"));
            unmark(self.editor, op);
        }
        let reply = reply.map(|send| self.editor.insert(end, send, []));
        self.sides.settle(self.editor.body(), &[group, reply.as_slice()].concat());
        Ok(())
    }

    /// The names of the way to the host, and of the way back.
    fn keys(&mut self, group: &[OpId], inputs: &[Value]) -> [SmolStr; 2] {
        let (number, first) = (self.channels.next(), &self.editor.body()[group[0]]);
        let there = match (group.len(), inputs.len()) {
            (1, 1) if first.kind == tf::IfRegion::KIND => format!("if_predicate_channel_{number}"),
            _ => format!("host_compute_channel_{number}_args"),
        };
        [there.into(), format!("host_compute_channel_{number}_retvals").into()]
    }

    /// Adds the device's end of both transfers, and gives its copies of `outputs`.
    fn call_host(
        &mut self,
        group: &[OpId],
        inputs: &[Value],
        outputs: &[Value],
        [send_key, recv_key]: [&SmolStr; 2],
    ) -> Result<Values> {
        let (body, last) = (self.editor.body(), group[group.len() - 1]);
        let types = body.types(outputs);
        let module = || shape_function::print(body, self.env, group, inputs, outputs);
        let call = tf::XlaHostComputeMlir {
            inputs: inputs.into(),
            send_key: send_key.clone(),
            recv_key: recv_key.clone(),
            host_mlir_module: types
                .iter()
                .any(is_dynamic)
                .then(module)
                .flatten()
                .unwrap_or_default(),
            manual_sharding: None,
        };
        let copies = match &mut self.shards {
            Some(shards) => shards.call_host(self.editor, last, call, types)?,
            None => self.editor.before(last).build_all(call, types),
        };
        self.sides.add_device_values(&copies);
        Ok(copies)
    }

    /// Lets `group` use the host's copies of `inputs`. So do the later ops of its block, unless XLA
    /// is to infer a shape from them.
    fn receive(&mut self, group: &[OpId], inputs: &[Value], key: SmolStr, end: OpId) {
        if inputs.is_empty() {
            return;
        }
        let types = self.editor.body().types(inputs);
        let receive = self.editor.insert(end, self.channels.receive(key), types);
        self.sides.settle(self.editor.body(), &[receive]);
        let Op { results: copies, .. } = self.editor.body()[receive].clone();
        let inner: FxHashSet<OpId> = with_nested(self.editor.body(), group).into_iter().collect();
        for (&value, copy) in inputs.iter().zip(copies) {
            for (user, at) in self.editor.operand_uses(value) {
                let body = self.editor.body();
                let shares = self.sides.is_host_op(user)
                    && body.block_of(user) == body.block_of(group[0])
                    && !is_dynamic(&body[value])
                    && !self.has_dynamic_results(user);
                if shares || inner.contains(&user) {
                    self.editor.set_operand(user, at, copy);
                }
            }
        }
    }
}
