//! The ops that take or give complex numbers, which the graph holds as pairs of floats.
//!
//! Most such ops are linear: they only move elements, or add them. Those are lowered twice, by the tables
//! of real ops, once for each part. A product is lowered likewise for each pair of parts. Only the rest
//! have formulas here.

use reknit_ir::{Attr, SmolStr, Type, aten};
use reknit_layers::complex::{Complex, multiply_pairs};

use super::{call::Argument, fourier, prelude::*};

/// The ops whose results are linear in their [`ELEMENTS`] together.
#[rustfmt::skip]
const LINEAR: &[&str] = &[
    "_reshape_alias", "_to_copy", "_unsafe_index", "_unsafe_view", "add", "alias", "as_strided",
    "atleast_1d", "atleast_2d", "atleast_3d", "block_diag", "broadcast_tensors", "broadcast_to", "cat",
    "chunk", "clone", "column_stack", "concat", "concatenate", "constant_pad_nd", "contiguous", "copy",
    "cumsum", "detach", "diag", "diag_embed", "diagflat", "diagonal", "diagonal_scatter", "diff", "dsplit",
    "dstack", "embedding", "empty", "empty_like", "empty_strided", "expand", "expand_as", "fft_fftshift",
    "fft_ifftshift", "fill", "flatten", "flip", "fliplr", "flipud", "full", "full_like", "gather", "hsplit",
    "hstack", "index", "index_add", "index_copy", "index_fill", "index_put", "index_select", "lift_fresh",
    "linalg_diagonal", "masked_fill", "masked_scatter", "masked_select", "mean", "meshgrid", "moveaxis",
    "movedim", "mT", "narrow", "neg", "negative", "new_empty", "new_full", "new_zeros", "numpy_T", "pad",
    "permute", "positive", "put", "ravel", "repeat", "repeat_interleave", "reshape", "reshape_as",
    "resolve_conj", "resolve_neg", "roll", "rot90", "rsub", "scalar_tensor", "scatter", "scatter_add",
    "select", "select_scatter", "slice", "slice_scatter", "split", "split_with_sizes", "squeeze", "stack",
    "sub", "subtract", "sum", "swapaxes", "swapdims", "sym_numel", "sym_size", "t", "take",
    "take_along_dim", "tensor_split", "tile", "to", "trace", "transpose", "tril", "triu", "type_as",
    "unbind", "unflatten", "unfold", "unsqueeze", "view", "view_as", "vsplit", "vstack", "where", "zero",
    "zeros", "zeros_like",
];

/// The arguments of [`LINEAR`] ops that hold elements, and not indices or sizes.
#[rustfmt::skip]
const ELEMENTS: &[&str] = &[
    "append", "fill_value", "input", "other", "prepend", "s", "self", "source", "src", "tensors", "update",
    "value", "values", "weight",
];

/// The views that also conjugate.
const ADJOINTS: &[&str] = &["adjoint", "mH", "matrix_H"];

/// Lowers an op that takes or gives complex numbers.
pub(super) fn lower<'a>(call: &Call<'a>) -> Attempt<Vec<Expr<'a>>> {
    let name = call.name();
    if LINEAR.contains(&name) {
        return by_parts(call);
    }
    let mut rows = TABLE.iter().chain(fourier::TABLE);
    let row = rows.find(|(names, _)| names.contains(&name));
    let (_, lowering) =
        row.ok_or_else(|| blocked!("reknit has no conversion for this op on complex numbers"))?;
    lowering(call)
}

// The formulas on complex numbers. `lower` looks here, so a name may also be in a table of real ops.
lowerings! {
    "view_as_real" => |call| pairs(call, "self")?,
    "view_as_complex" => |call| call.input()?,
    "complex" => |call| Complex::of_broadcast(call.tensor("real")?, call.tensor("imag")?).pairs(),
    "polar" => |call| Complex::polar(call.tensor("abs")?, call.tensor("angle")?).pairs(),
    "real" => |call| input(call)?.real,
    "imag" => |call| input(call)?.parts()[1],
    "abs" | "absolute" => |call| {
        // A square overflows anyway, so a power spectrum needs no guard against that.
        let x = input(call)?;
        if call.users().all(is_square) { x.squared_magnitude().sqrt() } else { x.magnitude() }
    },
    "angle" => |call| input(call)?.angle(),
    "conj" | "_conj" | "conj_physical" | "_conj_physical" => |call| input(call)?.conjugate().pairs(),
    "adjoint" | "mH" | "matrix_H" => |call| by_parts(&with_conjugate(call, "self")?)?,
    "ones" | "ones_like" | "new_ones" | "eye" => |call| Complex::from(of_part(call, 0)?.lower()?[0]).pairs(),
    "write_view" => |call| write_view(call)?,

    "mul" | "multiply" => |call| multiply(call)?,
    "div" | "divide" | "true_divide" => |call| (input(call)? / call.get("other")?).pairs(),
    "reciprocal" => |call| input(call)?.reciprocal().pairs(),
    "square" => |call| (input(call)? * input(call)?).pairs(),
    "pow" => |call| match call.get::<f64>("exponent") {
        Ok(2.0) => (input(call)? * input(call)?).pairs(),
        _ => input(call)?.pow(call.get("exponent")?).pairs(),
    },
    "sqrt" => |call| input(call)?.pow(call.scalar(0.5).into()).pairs(),
    "rsqrt" => |call| input(call)?.pow(call.scalar(-0.5).into()).pairs(),
    "exp" => |call| input(call)?.exp().pairs(),
    "log" => |call| input(call)?.log().pairs(),
    "sgn" => |call| input(call)?.sign().pairs(),
    "sinh" => |call| input(call)?.sinh().pairs(),
    "cosh" => |call| input(call)?.cosh().pairs(),
    "sin" => |call| input(call)?.circular(Complex::sinh).pairs(),
    "cos" => |call| input(call)?.times_i().cosh().pairs(),
    "eq" | "isfinite" => |call| of_part(call, 0)?.lower()?[0] & of_part(call, 1)?.lower()?[0],
    "ne" | "isnan" | "isinf" => |call| of_part(call, 0)?.lower()?[0] | of_part(call, 1)?.lower()?[0],
    "isreal" => |call| input(call)?.parts()[1].eq(0),
    "norm" | "linalg_vector_norm" | "linalg_matrix_norm" | "linalg_norm" => |call| {
        call.with_tensor("self", input(call)?.magnitude()).lower()?
    },

    "matmul" | "outer" | "inner" | "kron" | "tensordot" | "dot" | "mv" | "mm" | "bmm" => |call| {
        product(call, ["self", call.named(&["other", "mat2", "vec", "vec2", "tensor"])])?.pairs()
    },
    "vdot" => |call| product(&with_conjugate(call, "self")?, ["self", "other"])?.pairs(),
    "linalg_vecdot" => |call| product(&with_conjugate(call, "x")?, ["x", "y"])?.pairs(),
    "einsum" => |call| einsum(call, &[], &call.get::<Vec<_>>("tensors")?)?.pairs(),
    "linear" | "conv1d" | "conv2d" | "conv3d" | "conv_transpose1d" | "conv_transpose2d" => |call| {
        let mut result = product(&call.without("bias"), ["input", "weight"])?;
        if let Some(bias) = call.optional::<Complex<'_>>("bias")? {
            let inner = if call.name() == "linear" { 0 } else { call.get::<Complex<'_>>("weight")?.real.rank() - 2 };
            result = result + bias.map(|part| part.along(0, inner + 1));
        }
        result.pairs()
    },
}

/// A complex tensor or number, or a real one as floats.
impl<'a> Argument<'a> for Complex<'a> {
    const EXPECTED: &'static str = "numbers";

    fn decode(call: &Call<'a>, attr: &Attr) -> Option<Self> {
        let Some(fields) = attr.as_dict() else {
            return Some(Expr::decode(call, attr)?.cast(DType::F32).into());
        };
        let field = |name| Expr::decode(call, fields.get(name)?);
        match field(aten::COMPLEX) {
            Some(pairs) => Some(Complex::of_pairs(pairs)),
            None => Some(Complex::new(field("real")?, field("imag")?)),
        }
    }
}

fn input<'a>(call: &Call<'a>) -> Attempt<Complex<'a>> {
    call.get(call.input_name())
}

/// An argument as the pairs that the graph holds, if it is a complex tensor.
fn pairs<'a>(call: &Call<'a>, name: &str) -> Attempt<Expr<'a>> {
    let reference = call.raw(name).and_then(|attr| attr.as_dict()?.get(aten::COMPLEX));
    reference
        .and_then(|it| Expr::decode(call, it))
        .ok_or_else(|| blocked!("its `{name}` is not complex"))
}

fn with_complex<'a>(call: &Call<'a>, name: &str, x: Complex<'a>) -> Call<'a> {
    let call = call.with_tensor(name, x.pairs());
    let reference = call.raw(name).expect("the argument was just given").clone();
    call.with_argument(name, Attr::Dict(reknit_ir::Attrs::default().with(aten::COMPLEX, reference)))
}

fn with_conjugate<'a>(call: &Call<'a>, name: &str) -> Attempt<Call<'a>> {
    Ok(with_complex(call, name, call.get::<Complex<'_>>(name)?.conjugate()))
}

/// The same call, declared to give one part of each complex result.
fn with_real_results<'a>(call: &Call<'a>) -> Attempt<Call<'a>> {
    let mut real = call.without(aten::COMPLEX_RESULTS);
    if call.has(aten::COMPLEX_RESULTS) {
        let of_part = |ty: &Type| match ty.shape() {
            Some([sizes @ .., 2]) => Ok(ty.with_shape(sizes)),
            _ => Err(blocked!("it gives both real and complex numbers")),
        };
        real.results = call.results.iter().map(of_part).collect::<Attempt<_>>()?;
    }
    Ok(real)
}

/// The call of the real op on the real parts of the [`ELEMENTS`], or on the imaginary ones for `part` 1.
fn of_part<'a>(call: &Call<'a>, part: usize) -> Attempt<Call<'a>> {
    let mut real = with_real_results(call)?;
    // The `source` of `movedim` is an axis.
    let holds_elements =
        |name: &str| call.has(name) && (name != "source" || !call.has("destination"));
    for name in ELEMENTS.iter().filter(|name| holds_elements(name)) {
        let parts: Vec<_> =
            call.get::<Vec<Complex<'_>>>(name)?.iter().map(|x| x.parts()[part]).collect();
        real = match call.raw(name).and_then(Attr::as_array) {
            Some(_) => real.with_tensors(name, &parts),
            None => real.with_tensor(name, parts[0]),
        };
    }
    Ok(real)
}

fn by_parts<'a>(call: &Call<'a>) -> Attempt<Vec<Expr<'a>>> {
    let is_cast_of_bits = call.name() == "view" && call.has("dtype");
    require!(
        !is_cast_of_bits && !call.has("reduce"),
        "reknit converts this form only for real numbers"
    );
    let real_parts = of_part(call, 0)?.lower()?;
    // A cast to real numbers drops the imaginary parts, but one to truth values looks at both.
    if !call.has(aten::COMPLEX_RESULTS) && call.dtype() != DType::Bool {
        return Ok(real_parts);
    }
    let joined = |(real, imaginary): (Expr<'a>, Expr<'a>)| match call.dtype() {
        DType::Bool => real.truth() | imaginary.truth(),
        dtype => Complex::new(real, imaginary).map(|part| part.cast(dtype)).pairs(),
    };
    Ok(real_parts.into_iter().zip(of_part(call, 1)?.lower()?).map(joined).collect())
}

fn is_square(op: &Op) -> bool {
    let is_two =
        |it: &Attr| it.to_int() == Some(2) || matches!(it, Attr::Float(two, _) if two.0 == 2.0);
    op.kind.name == "aten.square"
        || op.kind.name == "aten.pow" && op.attrs.get("exponent").is_some_and(is_two)
}

fn write_view<'a>(call: &Call<'a>) -> Attempt<Vec<Expr<'a>>> {
    call.ignore(&["self", "view_result", "view_results"]);
    let (view, update) = (call.get::<SmolStr>("view")?, call.get::<Complex<'_>>("update")?);
    Ok(vec![match view.as_str() {
        "view_as_real" => update.real,
        "view_as_complex" => update.pairs(),
        "real" => Complex { real: update.real, ..input(call)? }.pairs(),
        "imag" => Complex::new(input(call)?.real, update.real).pairs(),
        "conj" | "_conj" => update.conjugate().pairs(),
        adjoint if ADJOINTS.contains(&adjoint) => {
            return by_parts(&with_conjugate(call, "update")?);
        }
        _ => return by_parts(call),
    }])
}

fn multiply<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    match (pairs(call, "self"), pairs(call, "other")) {
        (Ok(a), Ok(b)) => Ok(multiply_pairs(a, b)),
        _ => Ok((input(call)? * call.get("other")?).pairs()),
    }
}

/// The result of an op that is linear in each of two arguments.
fn product<'a>(call: &Call<'a>, [left, right]: [&str; 2]) -> Attempt<Complex<'a>> {
    let real = with_real_results(call)?;
    Ok(call.get::<Complex<'_>>(left)?.product(call.get(right)?, |a, b| {
        let results = real.with_tensor(left, a).with_tensor(right, b).lower();
        a.checked(results.map(|results| results[0].value))
    }))
}

/// The product of the real operands that are `chosen` so far, and the complex ones that are `left`.
fn einsum<'a>(call: &Call<'a>, chosen: &[Expr<'a>], left: &[Complex<'a>]) -> Attempt<Complex<'a>> {
    /// Each complex operand doubles the number of real products.
    const MAX_OPERANDS: usize = 6;
    require!(
        left.len() <= MAX_OPERANDS,
        "it has over {MAX_OPERANDS} operands, of which some are complex"
    );
    let Some((next, left)) = left.split_first() else {
        return Ok(with_real_results(call)?.with_tensors("tensors", chosen).lower()?[0].into());
    };
    let with = |part| einsum(call, &[chosen, &[part]].concat(), left);
    match next.imaginary {
        Some(imaginary) => Ok(with(next.real)? + with(imaginary)?.times_i()),
        None => with(next.real),
    }
}
