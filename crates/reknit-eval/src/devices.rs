//! TensorFlow's ops that say where others run. Here all of them run in one place.

use reknit_ir::{Op, SmolStr, tf, tf_device};
use reknit_tensor::{DType, Result, Tensor, ensure};

use crate::{Call, fault, frame::Frame, kernels};

pub(crate) fn results(call: &Call<'_>) -> Option<Result<Vec<Tensor>>> {
    KERNELS.iter().find(|it| it.0 == call.op.kind).map(|(_, kernel)| kernel(call))
}

kernels! { KERNELS -> Vec<Tensor> {
    tf_device::ClusterFunc | tf_device::LaunchFunc => |op, call| call.call(&op.func, call.all_operands()?),
    tf::TpuReplicateMetadata => |_, _call| Ok(Vec::new()),
    // There are no strings here, and no programs or cores to tell apart.
    tf::TpuCompilationResult | tf::PlaceholderProgramKey | tf::DeviceOrdinalPlaceholder => |_, _call| Ok(vec![Tensor::splat(DType::U8, &[], 0.0)]),
    // One replica stands for all.
    tf::TpuReplicatedInput => |_, call| {
        let mut inputs = call.all_operands()?;
        inputs.dedup();
        ensure!(inputs.len() == 1, "there is no kernel for replicas whose inputs differ");
        Ok(inputs)
    },
    tf::TpuReplicatedOutput => |op, call| Ok(vec![call[op.input].clone(); call.op.results.len()]),
    tf::XlaSendToHost => |op, call| send(call, op.key, 0),
    tf::XlaSendFromHost => |op, call| send(call, op.key, 1),
    tf::XlaSendFromHostV2 => |op, call| send(call, op.key, 2),
    tf::XlaRecvAtHost | tf::XlaRecvAtHostV2 => |op, call| call.state.tasks.receive(&op.key, call.op.results.len()),
    tf::XlaHostComputeMlir => |op, call| {
        send(call, op.send_key, 0)?;
        call.state.tasks.receive(&op.recv_key, call.op.results.len())
    },
}}

/// Sends all but the last few operands, which name the receiver.
fn send(call: &Call<'_>, key: SmolStr, naming: usize) -> Result<Vec<Tensor>> {
    let mut tensors = call.all_operands()?;
    tensors.truncate(tensors.len().saturating_sub(naming));
    call.state.tasks.send(key, tensors)
}

/// Runs one replica after another.
pub(crate) fn replicate(
    frame: &mut Frame<'_>,
    op: &Op,
    operands: Vec<Tensor>,
) -> Result<Vec<Tensor>> {
    let view: tf_device::Replicate = op.view().ok_or_else(|| fault("the op is malformed"))?;
    let (region, replicas) = (op.regions[0], view.n as usize);
    let arguments = frame.body.arguments(region).len();
    let run = |replica: usize| {
        let choices = (0..arguments).map(|at| &operands[view.operands_of(at)]);
        frame.run(region, choices.map(|it| it[replica % it.len()].clone()).collect())
    };
    let given = (0..replicas).map(run).collect::<Result<Vec<_>>>()?;
    Ok((0..op.results.len()).map(|at| given[at % replicas][at / replicas].clone()).collect())
}
