//! Outside compilation: the ops of a cluster that XLA cannot compile run on the host meanwhile.
//!
//! ```text
//! cluster {                 parallel_execute {
//!   a = A()                   launch { a = recv(); send(B(a)) }
//!   b = B(a) {marked}   →   }, {
//!   C(b)                      cluster { a = A(); b = host_compute(a); C(b) }
//! }                         }
//! ```

mod channels;
mod control;
mod groups;
mod hosts;
mod shape_function;
mod shards;
mod sides;

use reknit_ir::{BlockId, Body, IntoOp, Op, OpId, SmolStr, Type, Values, tf_device};
use reknit_rewrite::{Builder, Editor, Env, RuleName};

use self::{channels::Channels, shards::Shards, sides::Sides};
use crate::fault::Result;

/// A cluster with marked ops → those on the host, in parallel with the rest of the cluster.
pub(crate) const EXTRACT: RuleName = RuleName("extract_outside_compilation");

/// The attribute of an op that is to run on the host.
const MARK: &str = "_xla_outside_compilation";
/// Such an op with this attribute too runs once for each core, on that core's part of its operands.
const MAP_MARK: &str = "_xla_map_outside_compilation";

pub(crate) fn run(editor: &mut Editor<'_>, env: &dyn Env) {
    let untouched = editor.clone();
    if let Err(fault) = extract_all(editor, env) {
        *editor = untouched;
        fault.report(editor);
    }
}

fn extract_all(editor: &mut Editor<'_>, env: &dyn Env) -> Result<()> {
    sides::check_nesting(editor.body())?;
    let mut ops = editor.body().walk(Body::ENTRY);
    let mut is_finished = true;
    for &op in &ops {
        if editor.body()[op].kind == tf_device::Cluster::KIND {
            let sides = Sides::of(editor.body(), op)?;
            if sides.has_host() && editor.try_begin(EXTRACT, [op]) {
                extract(editor, env, op, sides)?;
            } else {
                is_finished &= !sides.has_host();
            }
        }
    }
    // Outside of a cluster, a mark means nothing.
    ops.retain(|&op| is_finished && editor.body()[op].attrs.get(MARK).is_some());
    ops.into_iter().for_each(|op| unmark(editor, op));
    Ok(())
}

fn unmark(editor: &mut Editor<'_>, op: OpId) {
    editor.set_attrs(op, editor.body()[op].attrs.without(MARK).without(MAP_MARK));
}

/// One cluster, while its marked ops leave it.
struct Extraction<'e, 'a> {
    editor: &'e mut Editor<'a>,
    env: &'e dyn Env,
    sides: Sides,
    channels: Channels,
    shards: Option<Shards>,
}

fn extract(editor: &mut Editor<'_>, env: &dyn Env, cluster: OpId, sides: Sides) -> Result<()> {
    let placement = hosts::Placement::of(editor.body(), cluster, env.module_attrs(), sides.maps)?;
    let (region, host) = (editor.body()[cluster].regions[0], editor.add_block([]));
    let end = editor.append(host, tf_device::Return { values: Values::new() }.into_op(), vec![]);
    let channels = Channels::open(&editor.before(end), &placement);
    let shards = sides.maps.then(|| Shards::new(placement.hosts.len()));

    let mut extraction = Extraction { editor, env, sides, channels, shards };
    for op in extraction.editor.body().walk(region) {
        extraction.mirror_control_flow(op)?;
    }
    extraction.move_marked(region, end)?;
    let Extraction { sides, channels, .. } = extraction;
    channels.close(editor);
    run_in_parallel(editor, cluster, &sides, host, placement.hosts);
    Ok(())
}

/// Replaces `cluster` by itself beside `host`. Each side gives the results that it computes.
fn run_in_parallel(
    editor: &mut Editor<'_>,
    cluster: OpId,
    sides: &Sides,
    host: BlockId,
    devices: Vec<SmolStr>,
) {
    let old = editor.body()[cluster].clone();
    let given = Values::from(editor.body().results(old.regions[0]));
    let (of_host, of_device): (Vec<usize>, Vec<usize>) =
        (0..given.len()).partition(|&at| sides.is_host_value(given[at]));
    let [host_types, device_types] =
        [(host, &of_host), (old.regions[0], &of_device)].map(|(block, positions)| {
            let ending = editor.body().terminator(block);
            ending.into_iter().for_each(|it| editor.erase(it));
            let values = positions.iter().map(|&at| given[at]).collect();
            editor.at_end(block).build_effect(tf_device::Return { values });
            positions.iter().map(|&at| editor.body()[old.results[at]].clone()).collect::<Vec<_>>()
        });

    let mut regions = Vec::new();
    for (core, device) in devices.into_iter().enumerate() {
        let block = if core == 0 { host } else { shards::copy_for_core(editor, host, core) };
        let launch = Op { regions: [block][..].into(), ..tf_device::Launch { device }.into_op() };
        regions.push(wrapped(editor, launch, host_types.clone()).0);
    }
    let (region, rest) = wrapped(editor, old.clone(), device_types.clone());
    editor.hand_over_regions(cluster, rest);
    regions.push(region);

    let both = Op { regions: regions.into(), ..tf_device::ParallelExecute {}.into_op() };
    let results = editor.before(cluster).build_all(both, [host_types, device_types].concat());
    for (at, result) in of_host.into_iter().chain(of_device).zip(results) {
        editor.replace_uses(old.results[at], result);
    }
    editor.erase(cluster);
}

/// A region that holds just `op`, and gives its results.
fn wrapped(editor: &mut Editor<'_>, op: Op, types: Vec<Type>) -> (BlockId, OpId) {
    let block = editor.add_block([]);
    let id = editor.append(block, op, types);
    let values = editor.body()[id].results.clone();
    editor.at_end(block).build_effect(tf_device::Return { values });
    (block, id)
}
