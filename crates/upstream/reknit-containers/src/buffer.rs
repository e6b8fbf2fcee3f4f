//! The ops that read and write the rows of a buffer. An index is a vector of one `i32`.

use reknit_ir::{Attr, Attrs, Constant, DYNAMIC, Op, OpId, OpKind, Type, Value, foreign, tf};
use reknit_rewrite::{Builder, Cursor, Editor, RuleName, TfBuilder};
use reknit_tensor::{DType, Dims, Tensor, shape};

/// A scatter of more rows stays one op.
const MAX_UNROLLED: usize = 64;

/// Builds what takes the place of one op: any ops, as a [`Cursor`] does, and those on buffers.
pub(crate) struct BufferBuilder<'e, 'a> {
    pub(crate) cursor: Cursor<'e, 'a>,
    op: OpId,
}

/// The type of a buffer for as many of such items as `count` says.
pub(crate) fn buffer_type(count: Option<&Constant>, item: &Type) -> Result<Type, String> {
    let count = match count.and_then(Constant::to_ints).as_deref() {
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

impl<'e, 'a> std::ops::Deref for BufferBuilder<'e, 'a> {
    type Target = Cursor<'e, 'a>;

    fn deref(&self) -> &Cursor<'e, 'a> {
        &self.cursor
    }
}

impl<'e, 'a> BufferBuilder<'e, 'a> {
    pub(crate) fn new(
        editor: &'e mut Editor<'a>,
        step: RuleName,
        op: OpId,
    ) -> BufferBuilder<'e, 'a> {
        editor.begin(step, [op]);
        BufferBuilder { cursor: editor.before(op), op }
    }

    /// Of a buffer, or of a value that was built from one.
    pub(crate) fn shape_of(&self, value: Value) -> Dims {
        self.ty(value).shape().unwrap_or_default().into()
    }

    pub(crate) fn i32_scalar(&self, value: usize) -> Value {
        self.tf_sizes(DType::I32, &[], &[value])
    }

    pub(crate) fn zeros(&self, buffer: &Type) -> Value {
        let mut zero = self.i32_scalar(0);
        if buffer.dtype() != Some(DType::I32) {
            zero = self.build_plain(tf::Cast::KIND, &[zero], buffer.with_shape(&[]));
        }
        let sizes = self.tf_dims(buffer.shape().unwrap_or_default());
        self.build_plain(tf::BroadcastTo::KIND, &[zero, sizes], buffer.clone())
    }

    pub(crate) fn sum(&self, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let is_bool = ty.dtype() == Some(DType::Bool);
        self.build_plain(if is_bool { tf::LogicalOr::KIND } else { tf::AddV2::KIND }, &[a, b], ty)
    }

    /// The shape of so many rows of a buffer.
    fn rows(&self, buffer: Value, count: usize) -> Dims {
        shape::concat(&[&[count], &self.shape_of(buffer)[1..]])
    }

    /// `first`, and then these sizes.
    fn prepend(&self, first: Value, rest: &[usize]) -> Value {
        if rest.is_empty() {
            return first;
        }
        let operands = [first, self.tf_dims(rest), self.i32_scalar(0)];
        self.build_plain(tf::ConcatV2::KIND, &operands, Type::tensor(&[1 + rest.len()], DType::I32))
    }

    fn start_of_row(&self, buffer: Value, index: Value) -> Value {
        self.prepend(index, &vec![0; self.shape_of(buffer).len() - 1])
    }

    /// One row, which keeps its first axis.
    pub(crate) fn row(&self, buffer: Value, index: Value) -> Value {
        let sizes = self.rows(buffer, 1);
        let size = self.tf_dims(&sizes);
        let start = self.start_of_row(buffer, index);
        self.build_plain(
            tf::Slice::KIND,
            &[buffer, start, size],
            self.ty(buffer).with_shape(&sizes),
        )
    }

    pub(crate) fn item(&self, buffer: Value, index: Value) -> Value {
        let row = self.row(buffer, index);
        self.tf_reshape(row, &self.shape_of(buffer)[1..])
    }

    /// An item with the first axis of a row.
    pub(crate) fn as_row(&self, buffer: Value, item: Value) -> Result<Value, String> {
        let sizes = self.rows(buffer, 1);
        self.check(item, buffer, &sizes[1..])?;
        Ok(self.tf_reshape(item, &sizes))
    }

    pub(crate) fn with_row(&self, buffer: Value, index: Value, row: Value) -> Value {
        let start = self.start_of_row(buffer, index);
        self.build_plain(tf::XlaDynamicUpdateSlice::KIND, &[buffer, row, start], self.ty(buffer))
    }

    /// The first so many rows.
    pub(crate) fn prefix(&self, buffer: Value, count: Value) -> Value {
        let sizes = self.rows(buffer, DYNAMIC);
        let (start, size) = (self.tf_dims(&vec![0; sizes.len()]), self.prepend(count, &sizes[1..]));
        self.build_plain(
            tf::Slice::KIND,
            &[buffer, start, size],
            self.ty(buffer).with_shape(&sizes),
        )
    }

    /// All items joined along their first axis, and their sizes along it.
    pub(crate) fn joined(&self, buffer: Value) -> Result<Vec<Value>, String> {
        let (sizes, ty) = (self.shape_of(buffer), joined_type(&self.ty(buffer))?);
        let joined = self.tf_reshape(buffer, ty.shape().unwrap_or_default());
        Ok(vec![joined, self.tf_constant(Tensor::splat(DType::I64, &sizes[..1], sizes[1] as f64))])
    }

    /// The rows from `start` on, in a shape that is known.
    fn slice_rows(&self, of: Value, start: usize, sizes: &[usize], size: Option<Value>) -> Value {
        let start = self.tf_dims(&shape::concat(&[&[start], &vec![0; sizes.len() - 1]]));
        let size = size.unwrap_or_else(|| self.tf_dims(sizes));
        self.build_plain(tf::Slice::KIND, &[of, start, size], self.ty(of).with_shape(sizes))
    }

    /// The rows that constant `indices` name, if they are neighbours in order.
    fn run(&self, buffer: Value, indices: Value) -> Option<std::ops::Range<usize>> {
        let indices = self.constant(indices).ok()?.to_ints()?;
        let start = usize::try_from(*indices.first()?).ok()?;
        let run = start..start.saturating_add(indices.len());
        let is_run = indices.iter().zip(run.clone()).all(|(&a, b)| a == b as i64);
        (is_run && run.end <= self.shape_of(buffer)[0]).then_some(run)
    }

    /// The shape of the rows that `indices` name.
    fn picked(&self, buffer: Value, indices: Value) -> Result<Dims, String> {
        match self.ty(indices).shape() {
            Some(&[count]) => Ok(self.rows(buffer, count)),
            None => Ok(self.rows(buffer, DYNAMIC)),
            Some(_) => Err("the indices must be a vector".to_owned()),
        }
    }

    pub(crate) fn gather(&self, buffer: Value, indices: Value) -> Result<Value, String> {
        let sizes = self.picked(buffer, indices)?;
        if let Some(run) = self.run(buffer, indices) {
            return Ok(self.slice_rows(buffer, run.start, &sizes, None));
        }
        let axis = self.i32_scalar(0);
        let ty = self.ty(buffer).with_shape(&sizes);
        Ok(self.build_plain(tf::GatherV2::KIND, &[buffer, indices, axis], ty))
    }

    /// One of TensorFlow's scatters, on whole rows.
    pub(crate) fn scatter(
        &self,
        kind: OpKind,
        [buffer, indices, rows]: [Value; 3],
    ) -> Result<Value, String> {
        let sizes = self.picked(buffer, indices)?;
        self.check(rows, buffer, &sizes)?;
        let indices = self.tf_reshape(indices, &[sizes[0], 1]);
        let attrs = Attrs::default().with("bad_indices_policy", Attr::Str("".into()));
        let (op, ty) = (Op::new(kind, [buffer, indices, rows], attrs), self.ty(buffer));
        Ok(self.build(op, ty))
    }

    pub(crate) fn add_rows(&self, [buffer, indices, rows]: [Value; 3]) -> Result<Value, String> {
        let sizes = self.picked(buffer, indices)?;
        self.check(rows, buffer, &sizes)?;
        if self.run(buffer, indices) == Some(0..self.shape_of(buffer)[0]) {
            return Ok(self.sum(buffer, rows));
        } else if sizes[0] > MAX_UNROLLED {
            let is_bool = self.ty(buffer).dtype() == Some(DType::Bool);
            let kind =
                if is_bool { tf::TensorScatterMax::KIND } else { tf::TensorScatterAdd::KIND };
            return self.scatter(kind, [buffer, indices, rows]);
        }
        let row = self.rows(buffer, 1);
        let size = self.tf_dims(&row);
        Ok((0..sizes[0]).fold(buffer, |buffer, at| {
            let index = self.slice_rows(indices, at, &[1], None);
            let (old, new) = (self.row(buffer, index), self.slice_rows(rows, at, &row, Some(size)));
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
        let editor = self.cursor.editor();
        for (old, &new) in editor.body()[self.op].results.clone().into_iter().zip(values) {
            let (declared, found) = (editor.body()[old].clone(), &editor.body()[new]);
            if declared.handle().is_some() || declared == *found {
                continue;
            }
            agree(&declared, found)?;
            // TensorFlow's ops take any compatible type. Others, such as `return`, get a cast.
            let mut uses = editor.operand_uses(old);
            uses.retain(|&(user, _)| editor.body()[user].kind.dialect() != "tf");
            if !uses.is_empty() {
                let cast =
                    editor.before(self.op).build_plain(foreign::TensorCast::KIND, &[new], declared);
                uses.into_iter().for_each(|(user, at)| editor.set_operand(user, at, cast));
            }
        }
        editor.replace(self.op, values);
        Ok(())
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
