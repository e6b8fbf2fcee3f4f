//! The ops that read and write the rows of a buffer. An index is a vector of one `i32`.

use reknit_ir::{Attr, Attrs, DYNAMIC, IntoOp, Op, OpId, OpKind, Type, Value, foreign, tf};
use reknit_rewrite::{Editor, RuleName};
use reknit_tensor::{DType, Dims, Tensor, shape};

/// A scatter of more rows stays one op.
const MAX_UNROLLED: usize = 64;

/// Builds what takes the place of one op.
pub(crate) struct Builder<'e, 'a> {
    pub(crate) editor: &'e mut Editor<'a>,
    op: OpId,
}

/// The values of a constant list of integers.
pub(crate) fn ints(editor: &Editor<'_>, value: Value) -> Option<Vec<i64>> {
    editor.body()[editor.uses().def(value)?].constant()?.to_ints()
}

/// The type of a buffer for as many of such items as `count` says.
pub(crate) fn buffer_type(editor: &Editor<'_>, count: Value, item: &Type) -> Result<Type, String> {
    let count = match ints(editor, count).as_deref() {
        Some(&[count]) => usize::try_from(count).ok(),
        _ => None,
    };
    let count =
        count.ok_or("unknown max element count: it must be a constant, and not negative")?;
    let sizes = shape::concat(&[&[count], item.shape().unwrap_or_default()]);
    let elements = sizes.iter().try_fold(1i32, |all, &it| all.checked_mul(it.try_into().ok()?));
    match (item.dtype(), elements) {
        (None, _) => Err(format!("a buffer cannot hold items of the type `{item}`")),
        (_, None) => Err(format!("{count} items of the type `{item}` are too many for a buffer")),
        _ => Ok(item.with_shape(&sizes)),
    }
}

impl<'e, 'a> Builder<'e, 'a> {
    pub(crate) fn new(editor: &'e mut Editor<'a>, step: RuleName, op: OpId) -> Builder<'e, 'a> {
        editor.begin(step, [op]);
        Builder { editor, op }
    }

    pub(crate) fn ty(&self, value: Value) -> Type {
        self.editor.body()[value].clone()
    }

    /// Of a buffer, or of a value that was built from one.
    pub(crate) fn shape(&self, value: Value) -> Dims {
        self.editor.body()[value].shape().unwrap_or_default().into()
    }

    pub(crate) fn build(&mut self, kind: OpKind, operands: &[Value], ty: Type) -> Value {
        let op = Op::new(kind, operands.iter().copied(), Attrs::default());
        self.editor.insert_value(self.op, op, ty)
    }

    pub(crate) fn effect(&mut self, kind: OpKind, operands: &[Value]) {
        self.editor.insert(self.op, Op::new(kind, operands.iter().copied(), Attrs::default()), []);
    }

    pub(crate) fn constant(&mut self, tensor: Tensor) -> Value {
        let ty = Type::tensor(tensor.shape(), tensor.dtype());
        let op = tf::Const { value: Attr::Elements(tensor.into()) }.into_op();
        self.editor.insert_value(self.op, op, ty)
    }

    pub(crate) fn scalar(&mut self, value: usize) -> Value {
        self.constant(Tensor::splat(DType::I32, &[], value as f64))
    }

    /// A dynamic size becomes −1.
    pub(crate) fn sizes(&mut self, dtype: DType, sizes: &[usize]) -> Value {
        let values = sizes.iter().map(|&it| if it == DYNAMIC { -1 } else { it as i128 });
        self.constant(Tensor::from_ints(dtype, &[sizes.len()], values.collect()))
    }

    pub(crate) fn vector(&mut self, sizes: &[usize]) -> Value {
        self.sizes(DType::I32, sizes)
    }

    pub(crate) fn reshape(&mut self, value: Value, to: &[usize]) -> Value {
        let sizes = self.vector(to);
        self.build(tf::Reshape::KIND, &[value, sizes], self.ty(value).with_shape(to))
    }

    pub(crate) fn zeros(&mut self, buffer: &Type) -> Value {
        let mut zero = self.scalar(0);
        if buffer.dtype() != Some(DType::I32) {
            zero = self.build(tf::Cast::KIND, &[zero], buffer.with_shape(&[]));
        }
        let sizes = self.vector(buffer.shape().unwrap_or_default());
        self.build(tf::BroadcastTo::KIND, &[zero, sizes], buffer.clone())
    }

    pub(crate) fn sum(&mut self, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let is_bool = ty.dtype() == Some(DType::Bool);
        self.build(if is_bool { tf::LogicalOr::KIND } else { tf::AddV2::KIND }, &[a, b], ty)
    }

    /// The shape of so many rows of a buffer.
    fn rows(&self, buffer: Value, count: usize) -> Dims {
        shape::concat(&[&[count], &self.shape(buffer)[1..]])
    }

    /// `first`, and then these sizes.
    fn prepend(&mut self, first: Value, rest: &[usize]) -> Value {
        if rest.is_empty() {
            return first;
        }
        let operands = [first, self.vector(rest), self.scalar(0)];
        self.build(tf::ConcatV2::KIND, &operands, Type::tensor(&[1 + rest.len()], DType::I32))
    }

    fn start_of_row(&mut self, buffer: Value, index: Value) -> Value {
        self.prepend(index, &vec![0; self.shape(buffer).len() - 1])
    }

    /// One row, which keeps its first axis.
    pub(crate) fn row(&mut self, buffer: Value, index: Value) -> Value {
        let sizes = self.rows(buffer, 1);
        let size = self.vector(&sizes);
        let start = self.start_of_row(buffer, index);
        self.build(tf::Slice::KIND, &[buffer, start, size], self.ty(buffer).with_shape(&sizes))
    }

    pub(crate) fn item(&mut self, buffer: Value, index: Value) -> Value {
        let row = self.row(buffer, index);
        self.reshape(row, &self.shape(buffer)[1..])
    }

    /// An item with the first axis of a row.
    pub(crate) fn as_row(&mut self, buffer: Value, item: Value) -> Result<Value, String> {
        let sizes = self.rows(buffer, 1);
        self.check(item, buffer, &sizes[1..])?;
        Ok(self.reshape(item, &sizes))
    }

    pub(crate) fn with_row(&mut self, buffer: Value, index: Value, row: Value) -> Value {
        let start = self.start_of_row(buffer, index);
        self.build(tf::XlaDynamicUpdateSlice::KIND, &[buffer, row, start], self.ty(buffer))
    }

    /// The first so many rows.
    pub(crate) fn prefix(&mut self, buffer: Value, count: Value) -> Value {
        let sizes = self.rows(buffer, DYNAMIC);
        let (start, size) = (self.vector(&vec![0; sizes.len()]), self.prepend(count, &sizes[1..]));
        self.build(tf::Slice::KIND, &[buffer, start, size], self.ty(buffer).with_shape(&sizes))
    }

    /// All items joined along their first axis, and their sizes along it.
    pub(crate) fn joined(&mut self, buffer: Value) -> Result<Vec<Value>, String> {
        let (sizes, ty) = (self.shape(buffer), joined_type(&self.ty(buffer))?);
        let joined = self.reshape(buffer, ty.shape().unwrap_or_default());
        Ok(vec![joined, self.constant(Tensor::splat(DType::I64, &sizes[..1], sizes[1] as f64))])
    }

    /// The rows from `start` on, in a shape that is known.
    fn slice(&mut self, of: Value, start: usize, sizes: &[usize], size: Option<Value>) -> Value {
        let start = self.vector(&shape::concat(&[&[start], &vec![0; sizes.len() - 1]]));
        let size = size.unwrap_or_else(|| self.vector(sizes));
        self.build(tf::Slice::KIND, &[of, start, size], self.ty(of).with_shape(sizes))
    }

    /// The rows that constant `indices` name, if they are neighbours in order.
    fn run(&self, buffer: Value, indices: Value) -> Option<std::ops::Range<usize>> {
        let indices = ints(self.editor, indices)?;
        let start = usize::try_from(*indices.first()?).ok()?;
        let run = start..start.saturating_add(indices.len());
        let is_run = indices.iter().zip(run.clone()).all(|(&a, b)| a == b as i64);
        (is_run && run.end <= self.shape(buffer)[0]).then_some(run)
    }

    /// The shape of the rows that `indices` name.
    fn picked(&self, buffer: Value, indices: Value) -> Result<Dims, String> {
        match self.editor.body()[indices].shape() {
            Some(&[count]) => Ok(self.rows(buffer, count)),
            None => Ok(self.rows(buffer, DYNAMIC)),
            Some(_) => Err("the indices must be a vector".to_owned()),
        }
    }

    pub(crate) fn gather(&mut self, buffer: Value, indices: Value) -> Result<Value, String> {
        let sizes = self.picked(buffer, indices)?;
        if let Some(run) = self.run(buffer, indices) {
            return Ok(self.slice(buffer, run.start, &sizes, None));
        }
        let axis = self.scalar(0);
        let ty = self.ty(buffer).with_shape(&sizes);
        Ok(self.build(tf::GatherV2::KIND, &[buffer, indices, axis], ty))
    }

    /// One of TensorFlow's scatters, on whole rows.
    pub(crate) fn scatter(
        &mut self,
        kind: OpKind,
        [buffer, indices, rows]: [Value; 3],
    ) -> Result<Value, String> {
        let sizes = self.picked(buffer, indices)?;
        self.check(rows, buffer, &sizes)?;
        let indices = self.reshape(indices, &[sizes[0], 1]);
        let attrs = Attrs::default().with("bad_indices_policy", Attr::Str("".into()));
        let (op, ty) = (Op::new(kind, [buffer, indices, rows], attrs), self.ty(buffer));
        Ok(self.editor.insert_value(self.op, op, ty))
    }

    pub(crate) fn add_rows(
        &mut self,
        [buffer, indices, rows]: [Value; 3],
    ) -> Result<Value, String> {
        let sizes = self.picked(buffer, indices)?;
        self.check(rows, buffer, &sizes)?;
        if self.run(buffer, indices) == Some(0..self.shape(buffer)[0]) {
            return Ok(self.sum(buffer, rows));
        } else if sizes[0] > MAX_UNROLLED {
            let is_bool = self.ty(buffer).dtype() == Some(DType::Bool);
            let kind =
                if is_bool { tf::TensorScatterMax::KIND } else { tf::TensorScatterAdd::KIND };
            return self.scatter(kind, [buffer, indices, rows]);
        }
        let row = self.rows(buffer, 1);
        let size = self.vector(&row);
        Ok((0..sizes[0]).fold(buffer, |buffer, at| {
            let index = self.slice(indices, at, &[1], None);
            let (old, new) = (self.row(buffer, index), self.slice(rows, at, &row, Some(size)));
            let sum = self.sum(old, new);
            self.with_row(buffer, index, sum)
        }))
    }

    /// Whether `value` may hold the buffer's elements in this shape.
    fn check(&self, value: Value, buffer: Value, sizes: &[usize]) -> Result<(), String> {
        agree(&self.ty(value), &self.ty(buffer).with_shape(sizes))
    }

    /// Puts `values` in the place of the op's results, whose types may say less.
    pub(crate) fn finish(mut self, values: &[Value]) -> Result<(), String> {
        for (old, &new) in self.editor.body()[self.op].results.clone().into_iter().zip(values) {
            if self.ty(old).handle().is_none() && self.ty(old) != self.ty(new) {
                agree(&self.ty(old), &self.ty(new))?;
                self.keep_type(old, new);
            }
        }
        self.editor.replace(self.op, values);
        Ok(())
    }

    /// TensorFlow's ops take any compatible type. Others, such as `return`, get a cast.
    fn keep_type(&mut self, old: Value, new: Value) {
        let mut uses = self.editor.operand_uses(old);
        uses.retain(|&(user, _)| self.editor.body()[user].kind.dialect() != "tf");
        if !uses.is_empty() {
            let cast = self.build(foreign::TensorCast::KIND, &[new], self.ty(old));
            uses.into_iter().for_each(|(user, at)| self.editor.set_operand(user, at, cast));
        }
    }
}

/// The type of a buffer's items, joined along their first axis.
pub(crate) fn joined_type(buffer: &Type) -> Result<Type, String> {
    match buffer.shape() {
        Some([count, each, rest @ ..]) => {
            Ok(buffer.with_shape(&shape::concat(&[&[count * each], rest])))
        }
        _ => Err("the items are scalars, which have no axis to be joined along".to_owned()),
    }
}

pub(crate) fn agree(given: &Type, wanted: &Type) -> Result<(), String> {
    match reknit_ir::are_compatible(given, wanted) && given.element() == wanted.element() {
        true => Ok(()),
        false => Err(format!("this has a `{given}` where the container needs a `{wanted}`")),
    }
}
