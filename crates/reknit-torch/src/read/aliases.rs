//! Makes a graph functional: what an in-place op writes reaches every tensor that shares its memory.
//!
//! `torch.export` leaves `y[:, 0] = 0` as a `select` and a `fill_`, and later nodes still name the old
//! `y`. So each tensor is an [`Alias`] with a current value, and a view knows the op that made it of its
//! parent. A write goes up to the root, by an `aten.write_view` at each step. Every other view of that
//! root is then stale, and its op is applied again when it is next read.

use reknit_ir::{Attr, Op, OpKind, OpSource, Type, Value, aten};
use reknit_tensor::{DType, Dims, Result, shape};

use super::{
    function::FunctionReader,
    node::complex_reference,
    schema::{Node, SymInt, TensorMeta},
    weights::Weight,
};

/// The ops whose results always share the memory of their first argument.
#[rustfmt::skip]
const VIEWS: &[&str] = &[
    "_conj", "_neg_view", "_reshape_alias", "_unsafe_view", "adjoint", "as_strided", "atleast_1d",
    "atleast_2d", "atleast_3d", "broadcast_to", "chunk", "conj", "diagonal", "dsplit", "expand",
    "expand_as", "hsplit", "imag", "linalg_diagonal", "matrix_H", "mH", "moveaxis", "movedim", "mT",
    "narrow", "numpy_T", "permute", "real", "select", "slice", "split", "split_with_sizes", "squeeze",
    "swapaxes", "swapdims", "t", "tensor_split", "transpose", "unbind", "unflatten", "unfold",
    "unsafe_chunk", "unsafe_split", "unsafe_split_with_sizes", "unsqueeze", "view", "view_as",
    "view_as_complex", "view_as_real", "vsplit",
];

/// How the results of a node relate to its first argument.
#[derive(PartialEq, Eq)]
pub(super) enum Sharing {
    /// They have memory of their own.
    Fresh,
    View,
    /// The result is that very tensor.
    Same,
}

/// `name` is that of the op without its trailing underscore.
pub(super) fn sharing(name: &str, node: &Node, input: &TensorMeta, result: &TensorMeta) -> Sharing {
    match name {
        "alias" | "detach" | "lift_fresh" | "positive" | "requires_grad" => Sharing::Same,
        "dropout" | "feature_dropout" | "alpha_dropout" | "feature_alpha_dropout"
            if !node.is_true("train") =>
        {
            Sharing::Same
        }
        "contiguous" | "to" | "type_as" if !node.is_true("copy") && lie_alike(input, result) => {
            Sharing::Same
        }
        "flatten" | "ravel" | "reshape" | "reshape_as" if can_view(input, result) => Sharing::View,
        _ if VIEWS.contains(&name) => Sharing::View,
        _ => Sharing::Fresh,
    }
}

fn examples(numbers: &[SymInt]) -> Option<Dims> {
    numbers.iter().map(SymInt::example).collect()
}

fn lie_alike(a: &TensorMeta, b: &TensorMeta) -> bool {
    let mut axes = a.sizes.iter().zip(a.strides.iter().zip(&b.strides));
    a.dtype == b.dtype
        && a.sizes == b.sizes
        && axes.all(|(size, (a, b))| *size == SymInt::Static(1) || a == b)
}

/// Whether a reshape needs no copy: the axes that it joins or splits must follow each other in memory.
fn can_view(input: &TensorMeta, result: &TensorMeta) -> bool {
    let (Some(sizes), Some(strides), Some(new)) =
        (examples(&input.sizes), examples(&input.strides), examples(&result.sizes))
    else {
        // A tensor whose size comes from the data was just made, and so is contiguous.
        return true;
    };
    let is_contiguous = |axes: std::ops::Range<usize>| {
        let long: Dims = axes.filter(|&axis| sizes[axis] != 1).collect();
        long.windows(2)
            .all(|pair| strides[pair[0]] == strides[pair[1]].saturating_mul(sizes[pair[1]]))
    };
    let groups = shape::reshape_groups(&sizes, &new);
    groups.is_none_or(|groups| groups.into_iter().all(|(axes, _)| is_contiguous(axes)))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct AliasId(usize);

/// A tensor of the graph, or a number.
pub(super) struct Alias<'p> {
    state: State<'p>,
    view: Option<View>,
    root: AliasId,
    /// For a root, the number of writes to it. For a view, the number that its value reflects.
    writes: u32,
    pub(super) is_complex: bool,
    /// Whether it is a root that started as a weight.
    pub(super) is_weight: bool,
}

enum State<'p> {
    /// A weight enters the function only when it is first used.
    Unread(&'p Weight),
    Current(Value),
}

/// How a view was made: it is the `result`-th result of `op`, whose first operand is `parent`.
#[derive(Clone)]
pub(super) struct View {
    pub(super) parent: AliasId,
    pub(super) op: Op,
    pub(super) types: Vec<Type>,
    pub(super) result: usize,
    pub(super) source: OpSource,
}

impl<'p> FunctionReader<'_, 'p> {
    fn add_alias(&mut self, state: State<'p>, view: Option<View>, is_complex: bool) -> AliasId {
        let id = AliasId(self.aliases.len());
        let root = view.as_ref().map_or(id, |view| self.aliases[view.parent.0].root);
        let writes = self.aliases.get(root.0).map_or(0, |root| root.writes);
        let is_weight = matches!(state, State::Unread(_));
        self.aliases.push(Alias { state, view, root, writes, is_complex, is_weight });
        id
    }

    pub(super) fn add_root(&mut self, value: Value, is_complex: bool) -> AliasId {
        self.add_alias(State::Current(value), None, is_complex)
    }

    pub(super) fn add_weight(&mut self, weight: &'p Weight, is_complex: bool) -> AliasId {
        self.add_alias(State::Unread(weight), None, is_complex)
    }

    pub(super) fn add_view(&mut self, value: Value, view: View, is_complex: bool) -> AliasId {
        self.add_alias(State::Current(value), Some(view), is_complex)
    }

    pub(super) fn alias(&self, id: AliasId) -> &Alias<'p> {
        &self.aliases[id.0]
    }

    pub(super) fn root(&self, id: AliasId) -> &Alias<'p> {
        self.alias(self.alias(id).root)
    }

    pub(super) fn was_written(&self, id: AliasId) -> bool {
        self.root(id).writes > 0
    }

    /// The value that a tensor has now.
    pub(super) fn read(&mut self, id: AliasId) -> Result<Value> {
        let (mut stale, mut current) = (Vec::new(), id);
        while let Some(view) = &self.alias(current).view
            && self.alias(current).writes != self.root(id).writes
        {
            stale.push((current, view.clone()));
            current = view.parent;
        }
        let mut value = match self.alias(current).state {
            State::Current(value) => value,
            State::Unread(weight) => self.read_weight(weight)?,
        };
        self.set(current, value);
        for (id, View { op, types, result, source, .. }) in stale.into_iter().rev() {
            value = self.function.append(op.with_operand(0, value), types, source)[result];
            self.set(id, value);
        }
        Ok(value)
    }

    /// Gives a tensor, and so a part of each tensor that it is a view of, a new value of the same type.
    pub(super) fn write(&mut self, id: AliasId, value: Value, source: OpSource) -> Result<()> {
        let mut updates = vec![(id, value)];
        while let Some(&(child, update)) = updates.last()
            && let Some(View { parent, op, types, result, .. }) = self.alias(child).view.clone()
        {
            let old = self.read(parent)?;
            let mut write =
                Op { kind: OpKind::named("aten.write_view"), ..op.with_operand(0, old) };
            let mut reference = aten::operand_reference(write.operands.len());
            if self.alias(child).is_complex {
                reference = complex_reference(reference);
            }
            write.attrs = (write.attrs.without(aten::COMPLEX_RESULTS))
                .with("view", Attr::Str(op.kind.name[aten::PREFIX.len()..].into()))
                .with("view_result", Attr::Int(result as i64, DType::I64))
                .with("view_results", Attr::Int(types.len() as i64, DType::I64))
                .with("update", reference);
            if self.alias(parent).is_complex {
                write.attrs = write.attrs.with(aten::COMPLEX_RESULTS, Attr::Unit);
            }
            write.operands.push(update);
            updates.push((
                parent,
                self.function.append(write, [self.function.body[old].clone()], source)[0],
            ));
        }
        let root = self.alias(id).root;
        self.aliases[root.0].writes += 1;
        updates.into_iter().for_each(|(id, value)| self.set(id, value));
        Ok(())
    }

    fn set(&mut self, id: AliasId, value: Value) {
        self.aliases[id.0].writes = self.root(id).writes;
        self.aliases[id.0].state = State::Current(value);
    }
}
