//! The ops with which a definition of TFR takes a shape apart.

use reknit_tensor::Dims;
use smol_str::{SmolStr, format_smolstr};

use crate::{
    Attr, Element, Traits, Type,
    codec::codec,
    forms::{self, shape as form},
    table::ops,
};

ops! {
    /// A shape that is known.
    ConstShape = "shape.const_shape"() { shape: Extents } .is(Traits::CONSTANT).form(form::CONST_SHAPE);
    /// A size that is known.
    ConstSize = "shape.const_size"() { value: Attr } .is(Traits::CONSTANT).form(form::CONST_SIZE);
    /// A shape as a vector.
    ToExtentTensor = "shape.to_extent_tensor"(input) .form(forms::ARROW);
    /// The number of sizes in a shape.
    Rank = "shape.rank"(shape) .form(forms::ARROW);
    /// One size of a shape.
    GetExtent = "shape.get_extent"(shape, dim) .form(forms::ARROW);
    /// A size as an `index`.
    SizeToIndex = "shape.size_to_index"(size) .form(form::SIZE_TO_INDEX);
}

pub const SHAPE: Type = Type::Scalar(Element::Opaque(SmolStr::new_static("!shape.shape")));
pub const SIZE: Type = Type::Scalar(Element::Opaque(SmolStr::new_static("!shape.size")));

/// `dense<[2, 3]> : tensor<2xindex>`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Extents(pub Dims);

codec!(
    Extents,
    "index elements attribute",
    |attr| {
        let Attr::Opaque(text) = attr else { return None };
        let (sizes, rank) = text.strip_prefix("dense<")?.split_once("> : tensor<")?;
        let rank = rank.strip_suffix("xindex>")?.parse::<u8>().ok()?.into();
        let sizes = sizes.trim_matches(['[', ']']).split_terminator(',');
        let sizes: Dims = sizes.map(|it| it.trim().parse().ok()).collect::<Option<_>>()?;
        match sizes[..] {
            [size] => Some(Extents(Dims::from_elem(size, rank))),
            _ => (sizes.len() == rank).then_some(Extents(sizes)),
        }
    },
    |Extents(sizes)| {
        Attr::Opaque(format_smolstr!("dense<{sizes:?}> : tensor<{}xindex>", sizes.len()))
    },
);
