//! Activation functions, softmax and dropout.

use reknit_layers::{
    activations::{
        SELU_ALPHA, SELU_SCALE, clamp, elu, leaky_relu, log_softmax, mish, prelu, softplus, swish,
    },
    reductions::Extreme,
};

use super::prelude::*;

lowerings! {
    "Relu" => |node| clamp(node.input(0)?, 0.0, f64::INFINITY),
    "LeakyRelu" => |node| leaky_relu(node.floats()?, node.or("alpha", 0.01)?),
    "PRelu" => |node| prelu(node.input(0)?, node.input(1)?),
    "ThresholdedRelu" => |node| node.floats()?.gt(node.or("alpha", 1.0)?).select(node.floats()?, 0.0),
    "Elu" => |node| elu(node.floats()?, node.or("alpha", 1.0)?, 1.0),
    "Selu" => |node| elu(node.floats()?, node.or("alpha", SELU_ALPHA)?, 1.0) * node.or("gamma", SELU_SCALE)?,
    "Celu" => |node| {
        let alpha = node.or("alpha", 1.0)?;
        elu(node.floats()?, alpha, 1.0 / alpha)
    },
    "Sigmoid" => |node| node.floats()?.map(UnaryFn::Logistic),
    "HardSigmoid" => |node| hard_sigmoid(node.floats()?, node.or("alpha", 0.2)?, node.or("beta", 0.5)?),
    "HardSwish" => |node| node.floats()?.map(UnaryFn::HardSwish),
    "Swish" => |node| swish(node.floats()?, node.or("alpha", 1.0)?),
    "SwiGLU" => |node| swish(node.floats()?, node.or("alpha", 1.0)?) * node.input(1)?,
    "Mish" => |node| mish(node.floats()?),
    "Softplus" => |node| softplus(node.floats()?),
    "Softsign" => |node| node.floats()? / (node.floats()?.abs() + 1.0),
    "Shrink" => |node| {
        let (x, bound) = (node.floats()?, node.or("lambd", 0.5)?);
        x.abs().gt(bound).select(x - x.sign() * node.or("bias", 0.0)?, 0.0)
    },
    "Gelu" | "com.microsoft.Gelu" => |node| gelu(node)?,
    "GeGLU" => |node| gelu(node)? * node.input(1)?,
    "com.microsoft.BiasGelu" => |node| biased(node)?.map(UnaryFn::Gelu),
    "com.microsoft.FastGelu" => |node| biased(node)?.map(UnaryFn::GeluTanh),
    "com.microsoft.QuickGelu" => |node| swish(node.floats()?, node.or("alpha", 1.702)?),

    "Softmax" => |node| along_axis(node, Expr::softmax)?,
    "LogSoftmax" => |node| along_axis(node, log_softmax)?,
    "Hardmax" => |node| along_axis(node, |x, axis| Extreme::Greatest.is_first(x, axis).cast(DType::F32))?,
    "Dropout" => |node| {
        node.ignore(&["ratio", "seed"]);
        let is_off = |at| node.operand(at).is_some_and(|it| node.cx.is_splat_of(it, 0.0));
        let [has_no_ratio, is_inference] = [1, 2].map(is_off);
        require!(
            has_no_ratio || is_inference || node.operand(2).is_none(),
            "it is random, as in training; export the model for inference"
        );
        let x = node.input(0)?;
        [x, Expr::scalar(node.cx, DType::Bool, 1.0).broadcast_to(x.shape())]
    },
}

fn gelu<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let function =
        node.choice("approximate", &[("none", UnaryFn::Gelu), ("tanh", UnaryFn::GeluTanh)])?;
    Ok(node.floats()?.map(function))
}

fn biased<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let x = node.floats()?;
    Ok(node.optional_input(1)?.map_or(x, |bias| x + bias))
}

/// `slope · x + offset`, held between 0 and 1. The clamp is to 6, which the layer before can absorb.
fn hard_sigmoid(x: Expr<'_>, slope: f64, offset: f64) -> Expr<'_> {
    let stretched = if (slope * 6.0) as f32 == 1.0 { x } else { x * (slope * 6.0) };
    clamp(stretched + offset * 6.0, 0.0, 6.0) * (1.0 / 6.0)
}

/// Before operator set 13, all axes from `axis` on count as one.
fn along_axis<'a>(node: &Node<'a>, function: fn(Expr<'a>, usize) -> Expr<'a>) -> Attempt<Expr<'a>> {
    let x = node.floats()?;
    if node.opset() >= 13 {
        return Ok(function(x, node.axis(-1, x.rank())?));
    }
    let axis = node.axis(1, x.rank())?;
    if axis + 1 == x.rank() {
        return Ok(function(x, axis));
    }
    Ok(function(x.flatten(axis..x.rank()), axis).reshape(x.shape()))
}

/// The `activation` that ONNX Runtime has fused into a layer, with these parameters.
pub(super) fn fused<'a>(node: &Node<'a>, x: Expr<'a>, parameters: &[f64]) -> Attempt<Expr<'a>> {
    let Some(name) = node.optional::<SmolStr>("activation")? else { return Ok(x) };
    Ok(match (name.as_str(), parameters) {
        ("Relu", _) => clamp(x, 0.0, f64::INFINITY),
        ("Tanh", _) => x.tanh(),
        ("Sigmoid", _) => x.map(UnaryFn::Logistic),
        ("LeakyRelu", &[slope, ..]) => leaky_relu(x, slope),
        ("Clip", &[low, high]) => clamp(x, low, high),
        ("HardSigmoid", &[slope, offset]) => hard_sigmoid(x, slope, offset),
        _ => return Err(blocked!("reknit has no conversion for its activation {name:?}")),
    })
}
