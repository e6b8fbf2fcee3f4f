//! Keeps the composites that the GPU accelerator has kernels for, where `inline` would dissolve them.
//!
//! The accelerator goes by the name alone, so the decomposition is first run on a few inputs, and
//! compared with what the kernel computes. That is done once for all the layers that share it.

use std::sync::Arc;

use reknit_ir::{Attrs, Blob, Body, Constant, IntoOp, OpId, Symbol, Type, func};
use reknit_rewrite::{Editor, Env, RuleName};
use reknit_runtimes::GpuComposite;
use reknit_tensor::Tensor;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{prelude::*, shared::flexbuffer};

/// A `composite` that the GPU accelerator computes rightly → `stablehlo_composite`.
pub(super) const KEEP: RuleName = RuleName("keep_gpu_composite");

/// The largest of the first operand's values in each trial. Small ones show a norm's epsilon, and
/// large ones a cap on the scores.
const MAGNITUDES: [f64; 3] = [1e-3, 1.0, 30.0];
/// How many elements of the result each trial compares.
const COMPARED: usize = 64;

pub(super) fn run(editor: &mut Editor<'_>, env: &dyn Env) {
    let mut verdicts = FxHashMap::default();
    for id in editor.body().walk(Body::ENTRY) {
        let composite = editor.body()[id].view::<hlo::Composite>();
        let Some(composite) = composite.filter(|it| GpuComposite::has_name(&it.name)) else {
            continue;
        };
        let attrs = composite.composite_attributes.clone().unwrap_or_default();
        let key = (composite.name.clone(), attrs.clone(), composite.decomposition.clone());
        let verdict = verdicts.entry(key).or_insert_with(|| kernel_for(&composite, &attrs, env));
        match verdict.and_then(|kernel| check_constants(editor, &composite, kernel)) {
            Ok(kernel) if editor.try_begin(KEEP, [id]) => keep(editor, id, composite, kernel),
            Ok(_) => {}
            Err(reason) => editor.block(KEEP, id, reason.to_owned()),
        }
    }
}

/// The kernel that computes the same as the decomposition.
fn kernel_for(
    composite: &hlo::Composite,
    attrs: &Attrs,
    env: &dyn Env,
) -> Result<GpuComposite, &'static str> {
    const UNFIT: &str = "the accelerator's kernel does not take these operands and attributes";
    let body = env.callee(&composite.decomposition).ok_or(UNFIT)?;
    let shape_of = |value: &Value| {
        let shape = body[*value].static_shape().filter(|shape| count(shape) > 0);
        shape.filter(|_| body[*value].dtype() == Some(DType::F32)).map(Dims::from)
    };
    let shapes: Option<Vec<Dims>> = body.arguments(Body::ENTRY).iter().map(shape_of).collect();
    let shapes = shapes.ok_or(UNFIT)?;
    let mut kernels = GpuComposite::candidates(&composite.name, attrs, &shapes);
    let results = body.results(Body::ENTRY);
    if kernels.is_empty() || results.len() != 1 || shape_of(&results[0]).as_ref() != shapes.first()
    {
        return Err(UNFIT);
    }
    for magnitude in MAGNITUDES {
        let values = |(at, shape): (usize, &Dims)| {
            scattered(count(shape), at, if at == 0 { magnitude } else { 1.0 })
        };
        let operands: Vec<Vec<f64>> = shapes.iter().enumerate().map(values).collect();
        let tensor = |(shape, values): (&Dims, &Vec<f64>)| {
            Tensor::from_floats(DType::F32, shape, values.clone())
        };
        let arguments = shapes.iter().zip(&operands).map(tensor).collect();
        let result = reknit_eval::run(&body, arguments, &Callees(env))
            .map_err(|_| "its decomposition cannot be run by itself")?[0]
            .to_floats();
        let tolerance = 1e-3 * result.iter().fold(0.0, |peak: f64, value| peak.max(value.abs()));
        let positions = scattered(COMPARED, shapes.len(), 1.0);
        let positions =
            || positions.iter().map(|share| (share.abs() * (result.len() - 1) as f64) as usize);
        kernels.retain(|kernel| {
            positions()
                .all(|at| (kernel.element(&shapes, &operands, at) - result[at]).abs() <= tolerance)
        });
    }
    kernels
        .first()
        .copied()
        .ok_or("its decomposition computes something else than the accelerator would")
}

/// Numbers from `-magnitude` to `magnitude` with no pattern along any axis, the same in every build.
fn scattered(count: usize, seed: usize, magnitude: f64) -> Vec<f64> {
    let number = |at: usize| {
        let hash = (at as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ seed as u64;
        let hash = (hash ^ hash >> 31).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        magnitude * ((hash >> 40) as f64 / f64::from(1 << 23) - 1.0)
    };
    (0..count).map(number).collect()
}

/// Checks that the operands will be constants where the kernel needs that, and nowhere else.
fn check_constants(
    editor: &Editor<'_>,
    composite: &hlo::Composite,
    kernel: GpuComposite,
) -> Result<GpuComposite, &'static str> {
    let is_constant = |&operand: &Value| editor.constant(operand).is_some();
    if let GpuComposite::Attention { .. } = kernel {
        if composite.inputs.get(3).is_some_and(|&mask| !depends_on_argument(editor, mask)) {
            return Err("the accelerator would misplace a constant mask");
        }
    } else if !composite.inputs[1..].iter().all(is_constant) {
        return Err("the accelerator needs a constant scale and bias");
    }
    Ok(kernel)
}

/// Whether later passes cannot fold `value` to a constant.
fn depends_on_argument(editor: &Editor<'_>, value: Value) -> bool {
    let (mut pending, mut seen) = (vec![value], FxHashSet::default());
    while let Some(value) = pending.pop() {
        let Some(def) = editor.uses().def(value) else { return true };
        if seen.insert(def) {
            pending.extend(&editor.body()[def].operands);
        }
    }
    false
}

/// The new op's region calls the decomposition, which `inline` then copies into it.
fn keep(editor: &mut Editor<'_>, id: OpId, composite: hlo::Composite, kernel: GpuComposite) {
    let arguments: Vec<Type> = editor.body().types(&composite.inputs).into_iter().collect();
    let ty = arguments[0].clone();
    let region = editor.build_region(arguments, |cursor, arguments| {
        cursor.build_all(func::Call { arguments, callee: composite.decomposition }, [ty.clone()])
    });

    let attributes = kernel.attributes(ty.shape().map_or(0, <[_]>::len));
    let attributes = flexbuffer::map(&attributes).expect("a kernel's attributes are numbers");
    let kept = tfl::HloComposite {
        inputs: composite.inputs,
        name: composite.name,
        composite_attributes: Some(Blob(attributes)),
        version: composite.version.unwrap_or(0),
    };
    let kept = Op { regions: [region][..].into(), ..kept.into_op() };
    editor.replace_op_as(id, kept, vec![ty]);
}

/// Lets a decomposition call its functions. One that holds weights cannot be run.
struct Callees<'a>(&'a dyn Env);

impl reknit_eval::Env for Callees<'_> {
    fn constant(&self, constant: &Constant) -> reknit_tensor::Result<Tensor> {
        reknit_eval::Literals.constant(constant)
    }

    fn function(&self, symbol: &Symbol) -> Option<Arc<Body>> {
        self.0.callee(symbol)
    }
}
