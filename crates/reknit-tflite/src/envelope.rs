//! All that a file holds beside its bodies. No pass sees it, and the writer puts it back.

use reknit_ir::{Attrs, Body, Op, OpId, SmolStr, Type};
use reknit_syntax::TextRange;
use reknit_tensor::{Bytes, Digest};
use rustc_hash::FxHashMap;

use crate::trailer::Trailer;

/// That of a model from text holds only what [`Envelope::from_module_attrs`] finds.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    pub(crate) description: Option<SmolStr>,
    /// Those without a name are from the schema's older list.
    pub(crate) metadata: Vec<(Option<SmolStr>, Bytes)>,
    pub(crate) trailer: Option<Trailer>,
    pub(crate) signatures: Vec<SignatureNote>,
    /// By the name of the function.
    pub(crate) entries: FxHashMap<SmolStr, SubgraphNote>,
    /// By the op's place in the listing.
    pub(crate) ops: FxHashMap<TextRange, OpNote>,
    /// Those places by [`computations`], for an op that rules took apart and made again.
    pub(crate) places: FxHashMap<Digest, TextRange>,
    /// The version of each op, by its [`crate::kernels::usage`]. What the file asked of a kernel
    /// may be asked again, whether or not the op table knows of it.
    pub(crate) versions: FxHashMap<Digest, i32>,
}

impl Envelope {
    /// Whether the file asked of a kernel all that `op` does.
    pub fn has_usage_of(&self, body: &Body, op: &Op) -> bool {
        !self.versions.is_empty() && self.versions.contains_key(&crate::kernels::usage(body, op))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct SignatureNote {
    pub(crate) key: SmolStr,
    pub(crate) function: SmolStr,
    /// Each name, with the position of its argument.
    pub(crate) inputs: Vec<(SmolStr, usize)>,
    pub(crate) outputs: Vec<(SmolStr, usize)>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct SubgraphNote {
    pub(crate) name: SmolStr,
    pub(crate) inputs: Vec<TensorNote>,
    pub(crate) outputs: Vec<TensorNote>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct OpNote {
    pub(crate) results: Vec<TensorNote>,
    pub(crate) regions: Vec<SubgraphNote>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct TensorNote {
    pub(crate) name: SmolStr,
    pub(crate) ty: Type,
    /// The sizes that it has until an input is resized.
    pub(crate) shape: Vec<i32>,
    pub(crate) is_variable: bool,
    /// What its type does not say, by [`crate::schema::ENCODING`].
    pub(crate) encoding: Attrs,
}

impl TensorNote {
    /// Whether `ty` is its type, but for dynamic sizes that have been fixed.
    pub(crate) fn suits(&self, ty: &Type) -> bool {
        let admits =
            |sizes| self.ty.shape().is_none_or(|it| reknit_tensor::shape::admits(it, sizes));
        self.ty == *ty || self.ty.element() == ty.element() && ty.shape().is_some_and(admits)
    }

    /// Its first sizes, unless `ty` says more of them.
    pub(crate) fn shape_of(&self, ty: &Type) -> Option<&[i32]> {
        (self.ty == *ty).then_some(&self.shape)
    }
}

/// Each op of a function, with a digest of all that it computes from the arguments.
pub(crate) fn computations(function: &str, body: &Body) -> Vec<(OpId, Digest)> {
    let mut values = vec![Digest::of(&function); body.value_count()];
    for (at, argument) in body.arguments(Body::ENTRY).iter().enumerate() {
        values[argument.index()] = Digest::of(&(function, at));
    }
    let digest = |id: OpId| {
        let (op, types) = (&body[id], body.types(&body[id].results));
        let operands: Vec<Digest> = op.operands.iter().map(|it| values[it.index()]).collect();
        let digest = match op.constant() {
            Some(constant) => Digest::of(&(function, constant, types)),
            None => Digest::of(&(op.kind.name, &op.attrs, operands, types)),
        };
        op.results
            .iter()
            .zip(0..)
            .for_each(|(it, at)| values[it.index()] = Digest::of(&(digest, at)));
        (id, digest)
    };
    body.walk(Body::ENTRY).into_iter().map(digest).collect()
}
