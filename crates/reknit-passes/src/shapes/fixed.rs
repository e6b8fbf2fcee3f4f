//! What the ops that read or take sizes at run time come to, once those are known.

use reknit_ir::{Attr, Body, Constant, DYNAMIC, IntoOp, Known, Values, chlo};
use reknit_rewrite::Replacement;

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![fix_slice_sizes, fix_custom_call];

/// The sizes that `op` reads off its operand, if they are static.
pub(super) fn measured(body: &Body, op: &Op) -> Option<Dims> {
    let (input, kind) = (&body[*op.operands.first()?], op.kind.twin.unwrap_or(op.kind));
    let sizes = input.shape().filter(|_| input.handle().is_none())?;
    let read = match op.view::<hlo::GetDimensionSize>() {
        Some(it) => dims![*sizes.get(it.dimension)?],
        None if kind == tfl::Shape::KIND => sizes.into(),
        None if kind == tfl::Rank::KIND => dims![sizes.len()],
        None if kind == tf::Size::KIND && !sizes.contains(&DYNAMIC) => dims![count(sizes)],
        None if kind == tf::TensorListLength::KIND => dims![*sizes.first()?],
        None => return None,
    };
    (!read.contains(&DYNAMIC)).then_some(read)
}

/// The message of one of JAX's checks of the inputs' sizes, if that is known to fail.
pub(super) fn failed_assertion(op: &Op, known: Known<'_>) -> Option<String> {
    let call =
        op.view::<hlo::CustomCall>().filter(|it| it.call_target_name == "shape_assertion")?;
    let (&holds, numbers) = call.inputs.split_first()?;
    known(holds).filter(|it| it.all(|it| it == 0.0))?;
    let mut message = op.attrs.get("error_message").and_then(Attr::as_str).unwrap_or("").to_owned();
    for (at, &number) in numbers.iter().enumerate() {
        if let Some(number) = known(number).and_then(|it| it.to_ints().pop()) {
            message = message.replace(&format!("{{{at}}}"), &number.to_string());
        }
    }
    Some(message)
}

fn numbers<T: TryFrom<i128>, List: FromIterator<T>>(known: Known<'_>, list: Value) -> Option<List> {
    known(list)?.to_ints().into_iter().map(|it| it.try_into().ok()).collect()
}

/// The op that has as attributes what `op` takes as operands.
pub(super) fn static_form(body: &Body, op: &Op, known: Known<'_>) -> Option<Op> {
    let (ints, sizes) =
        (|list| numbers::<i64, _>(known, list), |list| numbers::<usize, Dims>(known, list));
    op.operands.iter().try_for_each(|&it| body[it].static_shape().map(drop))?;
    let new = if let Some(it) = op.view::<hlo::DynamicReshape>() {
        sizes(it.output_shape)?;
        hlo::Reshape { operand: it.operand }.into_op()
    } else if let Some(it) = op.view::<hlo::DynamicIota>() {
        sizes(it.output_shape)?;
        hlo::Iota { iota_dimension: it.iota_dimension }.into_op()
    } else if let Some(it) = op.view::<hlo::DynamicBroadcastInDim>() {
        let (operand, broadcast_dimensions) = (it.operand, it.broadcast_dimensions);
        let broadcast = hlo::BroadcastInDim { operand, broadcast_dimensions };
        sizes(it.output_dimensions)?;
        broadcast.into_op()
    } else if let Some(it) = op.view::<hlo::RealDynamicSlice>() {
        let (start_indices, limit_indices) = (sizes(it.start_indices)?, sizes(it.limit_indices)?);
        let strides = sizes(it.strides)?;
        hlo::Slice { operand: it.operand, start_indices, limit_indices, strides }.into_op()
    } else if let Some(it) = op.view::<hlo::DynamicPad>() {
        let pad = hlo::Pad {
            operand: it.operand,
            padding_value: it.padding_value,
            edge_padding_low: ints(it.edge_padding_low)?,
            edge_padding_high: ints(it.edge_padding_high)?,
            interior_padding: sizes(it.interior_padding)?,
        };
        pad.into_op()
    } else if let Some(it) = op.view::<hlo::DynamicGather>() {
        let gather = Op::new(hlo::Gather::KIND, [it.operand, it.start_indices], op.attrs.clone());
        gather.with_attr("slice_sizes", sizes(it.slice_sizes)?)
    } else if let Some(it) = op.view::<hlo::DynamicConv>() {
        let convolution = Op::new(hlo::Convolution::KIND, [it.lhs, it.rhs], op.attrs.clone());
        convolution.with_attr("padding", Constant::from(known(it.padding)?.cast(DType::I64)))
    } else if let Some(it) = op.view::<tfl::Fill>() {
        // A broadcast folds, and other ops can absorb it.
        sizes(it.dims)?;
        tfl::BroadcastTo { input: it.input, shape: it.dims }.into_op()
    } else {
        return None;
    };
    Some(new)
}

/// A `real_dynamic_slice` of a static size → `dynamic_slice`, which clamps its start by itself.
fn fix_slice_sizes(cx: &Cx<'_>, op: Match<hlo::RealDynamicSlice>) -> Rewrite {
    let (whole, slice_sizes) = (cx.shape(op.operand)?, cx.shape(op.result)?);
    guard!(cx.is_splat_of(op.strides, 1.0) && whole.len() == slice_sizes.len());
    let last: Vec<_> = whole.iter().zip(&slice_sizes).map(|(&a, &b)| a as i64 - b as i64).collect();
    let starts = match cx.def::<hlo::Clamp>(op.start_indices) {
        Ok(it) if cx.is_splat_of(it.min, 0.0) && cx.ints(it.max).is_ok_and(|it| it == last) => {
            it.operand
        }
        _ => op.start_indices,
    };
    let entries =
        cx.def::<hlo::Concatenate>(starts).map_or([starts][..].into(), |it| it.view.inputs);
    guard!(
        entries.len() == whole.len() && entries.iter().all(|&it| cx.ty(it).shape() == Some(&[1]))
    );
    let scalar = |operand| cx.build(hlo::Reshape { operand }, cx.ty(operand).with_shape(&[]));
    let start_indices = entries.into_iter().map(scalar).collect();
    let slice = hlo::DynamicSlice { operand: op.operand, start_indices, slice_sizes };
    replace(cx.build(slice, cx.ty(op.result)))
}

/// The op, still without a region, for which JAX writes a custom call if its sizes are symbolic.
pub(super) fn called_op(op: &Op, known: Known<'_>) -> Option<Op> {
    let call: hlo::CustomCall = op.view()?;
    let sizes = |list| numbers::<usize, Dims>(known, list);
    Some(match (call.call_target_name.as_str(), &call.inputs[..]) {
        ("stablehlo.dynamic_top_k", &[operand, k]) => {
            Op::new(chlo::TopK::KIND, [operand], Default::default())
                .with_attr("k", *sizes(k)?.first()?)
        }
        (
            "stablehlo.dynamic_reduce_window",
            &[input, init, window, strides, spreads, dilations, padding],
        ) => {
            let reduction = hlo::ReduceWindow {
                operands: [input, init][..].into(),
                window_dimensions: sizes(window)?,
                window_strides: Some(sizes(strides)?),
                base_dilations: Some(sizes(spreads)?),
                window_dilations: Some(sizes(dilations)?),
                padding: Some(known(padding)?.cast(DType::I64).into()),
            };
            reduction.into_op()
        }
        _ => return None,
    })
}

/// `custom_call @stablehlo.dynamic_reduce_window` and `…_top_k` → those ops, once the sizes are known.
fn fix_custom_call(cx: &Cx<'_>, call: Match<hlo::CustomCall>) -> Rewrite {
    let known = |it| cx.ints(it).and_then(|_| cx.tensor(it)).ok();
    let mut op = called_op(&cx.body()[call.id], &known).ok_or(NoMatch)?;
    let types = cx.body().types(&cx.body()[call.id].results);
    guard!(types.iter().all(|it| it.static_shape().is_some()));
    if op.kind == hlo::ReduceWindow::KIND {
        let called = call.called_computations.as_ref().and_then(Attr::as_array);
        let Some([Attr::Symbol(symbol)]) = called else { return Err(NoMatch) };
        let body = cx.callee(symbol).ok_or(NoMatch)?;
        require!(hlo::reducer(&body, Body::ENTRY).is_some(), "its function is more than one op");
        let (step, scalar) = (body.ops(Body::ENTRY).next().ok_or(NoMatch)?, cx.ty(op.operands[1]));
        guard!(body.types(body.results(Body::ENTRY)) == [scalar.clone()] && types.len() == 1);
        let region = cx.build_region(&[scalar.clone(), scalar.clone()], |pair| {
            Ok(Values::from_elem(
                cx.build(body[step].with_operands(pair.iter().copied()), scalar),
                1,
            ))
        })?;
        op.regions.push(region);
    }
    Ok(Replacement(cx.build_all(op, types)))
}
