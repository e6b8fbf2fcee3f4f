//! Which host serves a cluster, and by what number it knows the cluster's device.

use reknit_ir::{
    Attr, Attrs, Body, Op, OpId, SmolStr,
    tf::proto::{Message, Topology},
    tf_device,
};

use crate::{
    fault::{Fault, Result},
    scope::{text, with_nested},
};

/// No TPU has as many, and each gets a copy of the host's ops.
const MAX_CORES: usize = 1 << 14;

pub(super) struct Placement {
    /// The device for each copy of the host's ops.
    pub(super) hosts: Vec<SmolStr>,
    pub(super) ordinal: Ordinal,
    pub(super) device_type: Option<SmolStr>,
}

pub(super) enum Ordinal {
    Known(i64),
    /// That of each replica's TPU, which a later pass fills in.
    OfReplica,
    /// Replicas without TPUs have one device each.
    FirstOfReplica,
}

/// `/job:worker/replica:0/task:1/device:TPU:3`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Device<'a> {
    job: &'a str,
    replica: u32,
    task: u32,
    kind: &'a str,
    id: u32,
}

impl<'a> Device<'a> {
    fn parse(name: &'a str) -> Option<Device<'a>> {
        let field = |key: &str| name.split('/').find_map(|it| it.strip_prefix(key));
        let number = |key: &str| field(key).map_or(Some(0), |it| it.parse().ok());
        let (kind, id) = field("device:")?.split_once(':')?;
        let (job, id) = (field("job:").unwrap_or("localhost"), id.parse().ok()?);
        Some(Device { job, replica: number("replica:")?, task: number("task:")?, kind, id })
    }

    /// The CPU of its task.
    fn host(&self) -> SmolStr {
        let Device { job, replica, task, .. } = self;
        format!("/job:{job}/replica:{replica}/task:{task}/device:CPU:0").into()
    }
}

impl Placement {
    /// If the host's ops are mapped, each core of the cluster has a host.
    pub(super) fn of(body: &Body, cluster: OpId, module: &Attrs, maps: bool) -> Result<Placement> {
        let holds_it = |&op: &OpId| {
            body[op].kind == tf_device::Replicate::KIND
                && with_nested(body, &[op]).contains(&cluster)
        };
        let is_replicated = body.walk(Body::ENTRY).iter().any(holds_it);
        place(&body[cluster], module, is_replicated, maps)
            .map_err(|cause| Fault::at(body, cluster, cause))
    }
}

fn place(
    cluster: &Op,
    module: &Attrs,
    is_replicated: bool,
    maps: bool,
) -> Result<Placement, String> {
    let devices = devices(module)?;
    let has_tpus = devices.iter().any(|it| it.kind == "TPU");
    let cores = if maps { cores(cluster)? } else { 1 };
    let (hosts, ordinal) = if is_replicated {
        let aliases = (0..cores).map(|core| format!("TPU_REPLICATED_HOST_{core}").into());
        (aliases.collect(), if has_tpus { Ordinal::OfReplica } else { Ordinal::FirstOfReplica })
    } else {
        let host = |core| if has_tpus { tpu_host(cluster, &devices, core) } else { cpu(&devices) };
        let ordinal = if maps { 0 } else { ordinal(cluster)? };
        ((0..cores).map(host).collect::<Result<_, _>>()?, Ordinal::Known(ordinal))
    };
    if maps && !has_tpus {
        return Err("maps ops over its cores, but `tf.devices` has no TPU".to_owned());
    }
    let device_type = text(cluster, "_xla_compile_device_type").map(SmolStr::from);
    Ok(Placement { hosts, ordinal, device_type })
}

/// Those of the module, which lists them or has them as keys; in the order of their tasks.
fn devices(module: &Attrs) -> Result<Vec<Device<'_>>, String> {
    let names: Vec<&str> = match module.get("tf.devices") {
        Some(Attr::Dict(entries)) => entries.iter().map(|it| it.0.as_str()).collect(),
        Some(Attr::Array(items)) => {
            items.iter().map(|it| it.as_str().unwrap_or_default()).collect()
        }
        _ => Vec::new(),
    };
    let parse = |name| {
        Device::parse(name).ok_or(format!("cannot read the device `{name}` in `tf.devices`"))
    };
    let mut devices = names.into_iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    devices.sort();
    Ok(devices)
}

fn cores(cluster: &Op) -> Result<usize, String> {
    let count = cluster.attrs.get("num_cores_per_replica").and_then(Attr::to_int);
    let count = count.and_then(|it| it.try_into().ok()).filter(|it| (1..=MAX_CORES).contains(it));
    count.ok_or(format!("requires attribute 'num_cores_per_replica', from 1 to {MAX_CORES}"))
}

/// A cluster that is no replica of anything may name its device.
fn ordinal(cluster: &Op) -> Result<i64, String> {
    let group = text(cluster, "_replication_info").unwrap_or_default();
    let is_alone = ["", "__no_replication_cluster"].contains(&group);
    match text(cluster, "device").filter(|it| is_alone && !it.is_empty()) {
        Some(name) => (Device::parse(name).map(|it| it.id.into()))
            .ok_or(format!("could not find ordinal for the given device `{name}`")),
        None => Ok(0),
    }
}

fn cpu(devices: &[Device<'_>]) -> Result<SmolStr, String> {
    let cpus = devices.iter().filter(|it| it.kind == "CPU" && it.id == 0);
    let host = cpus.min_by_key(|it| it.job != "chief").map(Device::host);
    host.ok_or("has ops for the host, but the module's `tf.devices` has no CPU:0".to_owned())
}

fn tpu_host(cluster: &Op, devices: &[Device<'_>], core: usize) -> Result<SmolStr, String> {
    let tasks: Vec<_> = devices.iter().filter(|it| it.kind == "TPU_SYSTEM" && it.id == 0).collect();
    let topology = text(cluster, "topology").filter(|it| !it.is_empty() && tasks.len() > 1);
    let task = match topology {
        Some(topology) => task_of(cluster, topology, core).ok_or(format!(
            "has a 'device_assignment' whose core {core} is not in its 'topology'"
        ))?,
        None => 0,
    };
    let missing =
        format!("has ops for the host, but `tf.devices` has no TPU_SYSTEM for task {task}");
    tasks.get(task).map(|it| it.host()).ok_or(missing)
}

/// The assignment gives each core's place in the mesh, and the topology those of each task's TPUs.
fn task_of(cluster: &Op, topology: &str, core: usize) -> Option<usize> {
    let topology = Topology::decode(topology.as_bytes()).ok()?;
    let assignment = cluster.attrs.get("device_assignment")?.to_ints()?;
    let rank = Some(topology.mesh_shape.len()).filter(|&it| it > 0)?;
    let wanted = assignment.chunks_exact(rank).nth(core)?;
    let is_wanted =
        |place: &[u32]| place.iter().map(|&it| i64::from(it)).eq(wanted.iter().copied());
    let device = topology.device_coordinates.chunks_exact(rank).position(is_wanted)?;
    device.checked_div(topology.devices_per_task as usize)
}
