//! The ops that make a tensor of sizes and numbers, and those on the diagonals of matrices.

use reknit_ir::OpKind;
use reknit_layers::creation::random;
use reknit_tensor::Tensor;

use super::{prelude::*, sizes};

lowerings! {
    "ConstantOfShape" => |node| {
        let value = node.or("value", Tensor::splat(DType::F32, &[], 0.0))?;
        let shape = node.sizes(0)?;
        require!(shape.iter().all(|size| size.known().is_none_or(|size| size >= 0)), "a size is negative");
        super::node::widened(Expr::constant(node.cx, value.reshape(&[])?)).broadcast_to(shape)
    },
    "Range" => |node| range(node)?,
    "EyeLike" => |node| {
        let x = node.input_of_rank(0, 2..=2)?;
        let offset = Size::from(node.or("k", 0_i64)?);
        Expr::diagonal_offsets(node.cx, [x.size(0), x.size(1)]).eq(offset).cast(node.or("dtype", x.dtype())?)
    },
    "Trilu" => |node| {
        let x = node.input_of_rank(0, 2..)?;
        let offsets = Expr::diagonal_offsets(node.cx, [x.size(x.rank() - 2), x.size(x.rank() - 1)]);
        let limit = if node.operand(1).is_some() { node.size(1)? } else { Size::Static(0) };
        (if node.or("upper", true)? { offsets.ge(limit) } else { offsets.le(limit) }).select(x, 0)
    },
    "RandomNormal" | "RandomNormalLike" => |node| {
        draw(node, tfl::RandomStandardNormal::KIND)? * node.or("scale", 1.0)? + node.or("mean", 0.0)?
    },
    "RandomUniform" | "RandomUniformLike" => |node| {
        let (low, high) = (node.or("low", 0.0)?, node.or("high", 1.0)?);
        draw(node, tfl::RandomUniform::KIND)? * (high - low) + low
    },
    "Bernoulli" => |node| {
        let chances = node.floats()?;
        draw(node, tfl::RandomUniform::KIND)?.lt(chances).cast(node.or("dtype", DType::F32)?)
    },
}

/// No two runtimes draw the same numbers from a seed, so it says nothing of the result.
fn draw<'a>(node: &Node<'a>, kind: OpKind) -> Attempt<Expr<'a>> {
    node.ignore(&["seed", "dtype"]);
    let shape = match node.optional::<Vec<usize>>("shape")? {
        Some(sizes) => sizes.into_iter().map(Size::from).collect(),
        None => sizes::shape(node.input(0)?),
    };
    Ok(random(node.cx, kind, &shape))
}

fn range<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let [start, end, step] = [node.scalar(0)?, node.scalar(1)?, node.scalar(2)?];
    let length = match node.cx.splat(step.value) {
        Ok(0.0) => return Err(blocked!("its step is zero")),
        _ if start.dtype().is_float() => {
            Size::of_element(((end - start) / step).map(UnaryFn::Ceil).cast(DType::I32))
        }
        Ok(1.0) => node.size(1)? - node.size(0)?,
        _ => Size::of_element(-(start - end).floor_div(step)),
    };
    Ok(Expr::iota(node.cx, length).cast(start.dtype()) * step + start)
}
