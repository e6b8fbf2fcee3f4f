//! Custom calls, and the transforms that LiteRT has in one form only.

use reknit_ir::{Attr, AttrCodec, Blob, chlo};
use reknit_rewrite::Replacement;

use crate::{prelude::*, shared::dynamic};

pub const RULES: &[Rule] = rules![read_erf_call, legalize_custom_call, legalize_fft];
pub const ERF: &[Rule] = rules![read_erf_call];

/// `custom_call @mhlo.erf`, as which older exporters write the error function → `erf`.
fn read_erf_call(cx: &Cx<'_>, op: Match<hlo::CustomCall>) -> Rewrite {
    let &[operand] = &op.inputs[..] else { return Err(NoMatch) };
    guard!(op.call_target_name == "mhlo.erf" && cx.ty(operand) == cx.ty(op.result));
    replace(cx.build(chlo::Erf { operand }, cx.ty(op.result)))
}

/// `custom_call @custom_call.NAME` → a custom op, whose kernel the application registers.
fn legalize_custom_call(cx: &Cx<'_>, op: Match<hlo::CustomCall>) -> Rewrite {
    guard!(op.call_target_name.starts_with("custom_call."));
    let config = op.backend_config.as_ref().map_or(Some(""), Attr::as_str);
    let config = config.ok_or_else(|| blocked!("its `backend_config` is not a string"))?;
    let custom_option = Blob(config.into()).encode().ok_or(NoMatch)?;
    let types = cx.body().types(&cx.body()[op.id].results);
    let custom =
        tfl::Custom { input: op.view.inputs, custom_code: op.view.call_target_name, custom_option };
    Ok(Replacement(cx.build_all(custom, types)))
}

/// A Fourier transform of real numbers, along one or two axes → `rfft2d`.
fn legalize_fft(cx: &Cx<'_>, op: Match<hlo::Fft>) -> Rewrite {
    let lengths = &op.fft_length;
    require!(
        op.fft_type == hlo::FftType::Rfft && (1..=2).contains(&lengths.len()),
        "LiteRT transforms only real numbers, forwards, along one or two axes"
    );
    require!(lengths.iter().all(|it| it.is_power_of_two()), "LiteRT's lengths are powers of two");
    let as_rows = |value| {
        let mut sizes = cx.sizes(value)?;
        if lengths.len() == 1 {
            sizes.insert(sizes.len().checked_sub(1).ok_or(NoMatch)?, 1);
        }
        Attempt::Ok(sizes)
    };
    let input = dynamic::reshape(cx, op.operand, &as_rows(op.operand)?)?;
    let transform = tfl::Rfft2d { input, fft_length: cx.dims(&shape::with_rank(lengths, 2)) };
    let rows = cx.build(transform, cx.ty(op.result).with_shape(&as_rows(op.result)?));
    replace(dynamic::reshape(cx, rows, &cx.sizes(op.result)?)?)
}
