//! MHLO, the forerunner of StableHLO.
//!
//! An op that both have is one op here: `mhlo.add` is read as `stablehlo.add`, with StableHLO's
//! attributes, so no rule knows of the difference. A module remembers its [`Spelling`], and is
//! printed in it. The table holds only the ops that StableHLO lacks.

use std::sync::Arc;

use reknit_tensor::{Tensor, UnaryFn};
use smol_str::{SmolStr, format_smolstr};

use crate::{
    Attr, Attrs, Computes, OpKind, Record, Traits,
    forms::{self, Form},
    stablehlo,
    table::ops,
    verify,
};

ops! {
    /// The error function.
    Erf = "mhlo.erf"(operand) .is(Traits::ELEMENTWISE).form(forms::SAME).verify(verify::same_types)
        .computes(Computes::Unary(UnaryFn::Erf));
    /// The `k` greatest or least values along the last axis, and their indices.
    TopK = "mhlo.topk"(operand) { k: usize, largest: bool = true }
        .results(2).form(forms::enclosed(&[("k", "k"), ("largest", "largest")])).shapes(crate::stablehlo::shapes::top_k);
    /// Gives its operand back.
    Copy = "mhlo.copy"(operand) .is(Traits::RETYPES).form(forms::SAME).verify(verify::same_types)
        .shapes(crate::infer::like::<0>);
}

/// How a module spells the ops that MHLO and StableHLO share. One that mixes them is StableHLO.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spelling {
    /// It has no such op.
    #[default]
    Neither,
    Mhlo,
    Stablehlo,
}

impl Spelling {
    pub(crate) fn of(name: &str) -> Spelling {
        match name.split_once('.') {
            Some(("mhlo", _)) => Spelling::Mhlo,
            Some(("stablehlo", _)) => Spelling::Stablehlo,
            _ => Spelling::Neither,
        }
    }
}

/// MHLO's name for an op of StableHLO.
pub(crate) fn name(kind: OpKind) -> Option<SmolStr> {
    let name = kind.name.strip_prefix("stablehlo.").filter(|_| kind.is_known)?;
    Some(format_smolstr!("mhlo.{name}"))
}

/// MHLO never got the forms that spell out an op's axes.
pub(crate) fn lacks_form(kind: OpKind) -> bool {
    matches!(kind.form, Form::Plain(keywords, _) if !keywords.is_empty())
        || [stablehlo::Slice::KIND, stablehlo::DotGeneral::KIND].contains(&kind)
}

/// An op's attributes in StableHLO's spelling, in which a list is an array and not a tensor.
pub(crate) fn read_attrs(kind: OpKind, attrs: &Attrs) -> Attrs {
    respell(kind, attrs, ["mhlo", "stablehlo"], |attr| match attr {
        Attr::Elements(list) if list.shape().len() <= 1 && !list.dtype().is_float() => {
            Some(Attr::Ints(list.to_ints()?.into(), list.dtype()))
        }
        _ => None,
    })
}

/// The inverse of [`read_attrs`].
pub(crate) fn written_attrs(kind: OpKind, attrs: &Attrs) -> Attrs {
    respell(kind, attrs, ["stablehlo", "mhlo"], |attr| {
        let Attr::Ints(list, dtype) = attr else { return None };
        let values = list.iter().map(|&value| value.into()).collect();
        Some(Attr::Elements(Tensor::from_ints(*dtype, &[list.len()], values).into()))
    })
}

fn respell(
    kind: OpKind,
    attrs: &Attrs,
    [from, to]: [&str; 2],
    list: impl Fn(&Attr) -> Option<Attr>,
) -> Attrs {
    let mut rename = |attr: &Attr| match attr {
        Attr::Opaque(text) => {
            let rest = text.strip_prefix('#')?.strip_prefix(from)?;
            Some(Attr::Opaque(format_smolstr!("#{to}{rest}")))
        }
        Attr::Record(record) => {
            let name = format_smolstr!("{to}{}", record.name.strip_prefix(from)?);
            Some(Attr::Record(Arc::new(Record { name, fields: record.fields.clone() })))
        }
        _ => None,
    };
    let entries = attrs.iter().map(|(name, attr)| {
        let is_inherent = kind.has_attr(name) && !kind.is(Traits::CONSTANT);
        let new = is_inherent.then(|| list(attr).or_else(|| attr.map_leaves(&mut rename)));
        (name.clone(), new.flatten().unwrap_or_else(|| attr.clone()))
    });
    entries.collect()
}
