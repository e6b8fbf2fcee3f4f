//! The new values that optimizers and scatters give to variables.

use reknit_ir::{Attr, Attrs, own};
use reknit_layers::{
    reductions::Extreme,
    scatter::{Combiner, Scatter},
};

use super::prelude::*;

pub(super) const RULES: &[Rule] = rules![expand_update];

/// One step of an optimizer: from the operands of its `ResourceApply…` op to the new variables.
type Step = for<'a> fn(&[Expr<'a>], &Attrs) -> Results<'a>;

/// Each has the position of the gradient among the operands. A sparse op has its indices after that.
const OPTIMIZERS: &[(&str, usize, Step)] = &[
    ("GradientDescent", 2, gradient_descent),
    ("Momentum", 3, momentum),
    ("KerasMomentum", 3, keras_momentum),
    ("Adagrad", 3, adagrad),
    ("AdagradV2", 4, adagrad),
    ("Adadelta", 6, adadelta),
    ("RMSProp", 7, rms_prop),
    ("CenteredRMSProp", 8, centered_rms_prop),
    ("Adam", 9, adam),
    ("AdamWithAmsgrad", 10, amsgrad),
    ("AdaMax", 8, adamax),
    ("Ftrl", 3, ftrl),
    ("FtrlV2", 3, ftrl),
];

const SCATTERS: &[(&str, Combiner)] = &[
    ("Update", Combiner::Last),
    ("Add", Combiner::Sum),
    ("Sub", Combiner::Sum),
    ("Mul", Combiner::Product),
    ("Div", Combiner::Product),
    ("Min", Combiner::Extreme(Extreme::Least)),
    ("Max", Combiner::Extreme(Extreme::Greatest)),
];

enum Update {
    Dense(Step),
    /// With the position of the gradient.
    Sparse(Step, usize),
    Scatter(Combiner),
}

fn update_named(op: &str) -> Option<Update> {
    let optimizer = |name| OPTIMIZERS.iter().find(|it| it.0 == name);
    if let Some(name) = op.strip_prefix("tf.ResourceApply") {
        optimizer(name).map(|it| Update::Dense(it.2))
    } else if let Some(name) = op.strip_prefix("tf.ResourceSparseApply") {
        optimizer(name).map(|it| Update::Sparse(it.2, it.1))
    } else {
        let name = op.strip_prefix("tf.ResourceScatter")?;
        SCATTERS.iter().find(|it| it.0 == name).map(|it| Update::Scatter(it.1))
    }
}

pub(super) fn knows(op: &str) -> bool {
    update_named(op).is_some()
}

/// What `ResourceApplyAdam`, `ResourceScatterAdd` and the like make of variables → formulas.
fn expand_update(cx: &Cx<'_>, op: Match<own::Updated>) -> Rewrite {
    let call = Call { cx, op: &cx.body()[op.id] };
    let operands = call.all_operands()?;
    call.replace_by(match update_named(&op.op).ok_or(NoMatch)? {
        Update::Dense(step) => step(&operands, &op.attributes)?,
        Update::Sparse(step, gradient) => {
            on_rows(call, gradient + 1, |it| step(it, &op.attributes))?
        }
        Update::Scatter(combiner) => vec![scattered(&op.op, unpack(&operands)?, combiner)?],
    })
}

fn unpack<'a, const N: usize>(operands: &[Expr<'a>]) -> Attempt<[Expr<'a>; N]> {
    operands
        .try_into()
        .map_err(|_| blocked!("it has other operands than TensorFlow's op of this name"))
}

fn scattered<'a>(
    op: &str,
    [target, indices, updates]: [Expr<'a>; 3],
    combiner: Combiner,
) -> Attempt<Expr<'a>> {
    let positions = indices.flattened().cast(DType::I32);
    let updates = match updates.rank() {
        0 => updates.broadcast_to(
            [positions.size(0)].into_iter().chain(target.shape().into_iter().skip(1)),
        ),
        _ => updates.flatten(0..indices.rank()),
    };
    let scatter = Scatter { target, axis: 0, positions, updates };
    match op {
        "tf.ResourceScatterSub" => Scatter { updates: -updates, ..scatter }.combined(combiner),
        "tf.ResourceScatterDiv" => {
            Ok(target / Scatter { target: target.filled(1), ..scatter }.combined(combiner)?)
        }
        _ => scatter.combined(combiner),
    }
}

/// Takes a dense step on just the rows that the operand at `at` names.
fn on_rows<'a>(
    call: Call<'a>,
    at: usize,
    step: impl Fn(&[Expr<'a>]) -> Results<'a>,
) -> Results<'a> {
    let (mut operands, count) = (call.all_operands()?, call.op.results.len());
    guard!(count < at && at < operands.len());
    let indices = operands.remove(at);
    // TensorFlow would step twice on a row that is named twice. Its optimizers sum those gradients first.
    let is_unique =
        call.cx.def::<tf::Unique>(indices.value).is_ok_and(|it| it.result == indices.value)
            || call
                .cx
                .ints(indices.value)
                .is_ok_and(|it| (0..it.len()).all(|at| !it[..at].contains(&it[at])));
    require!(is_unique, "its indices may repeat");
    let (variables, positions) = (operands[..count].to_vec(), indices.cast(DType::I32));
    operands[..count].iter_mut().for_each(|variable| *variable = variable.take(0, positions));
    let written = |(target, updates)| {
        Scatter { target, axis: 0, positions, updates }.replaced(Combiner::Last)
    };
    variables.into_iter().zip(step(&operands)?).map(written).collect()
}

fn is_set(attrs: &Attrs, name: &str) -> bool {
    attrs.get(name) == Some(&Attr::Bool(true))
}

/// A running mean, of which the share `decay` stays.
fn decayed<'a>(mean: Expr<'a>, decay: Expr<'a>, new: Expr<'a>) -> Expr<'a> {
    mean + (new - mean) * (1.0 - decay)
}

fn gradient_descent<'a>(operands: &[Expr<'a>], _: &Attrs) -> Results<'a> {
    let [weights, rate, gradient] = unpack(operands)?;
    Ok(vec![weights - gradient * rate])
}

fn momentum<'a>(operands: &[Expr<'a>], attrs: &Attrs) -> Results<'a> {
    let [weights, velocity, rate, gradient, momentum] = unpack(operands)?;
    let velocity = velocity * momentum + gradient;
    let step =
        if is_set(attrs, "use_nesterov") { velocity * momentum + gradient } else { velocity };
    Ok(vec![weights - step * rate, velocity])
}

/// Here the velocity holds the rate and the sign.
fn keras_momentum<'a>(operands: &[Expr<'a>], attrs: &Attrs) -> Results<'a> {
    let [weights, velocity, rate, gradient, share] = unpack(operands)?;
    momentum(&[weights, velocity, rate.with(-1.0), gradient * -rate, share], attrs)
}

fn adagrad<'a>(operands: &[Expr<'a>], attrs: &Attrs) -> Results<'a> {
    let ([weights, mut squares, rate, gradient], epsilon) = match *operands {
        [weights, squares, rate, epsilon, gradient] => {
            ([weights, squares, rate, gradient], Some(epsilon))
        }
        _ => (unpack(operands)?, None),
    };
    if attrs.get("update_slots") != Some(&Attr::Bool(false)) {
        squares = squares + gradient.square();
    }
    let divisor = epsilon.map_or(squares.sqrt(), |epsilon| squares.sqrt() + epsilon);
    Ok(vec![weights - gradient * rate / divisor, squares])
}

fn adadelta<'a>(operands: &[Expr<'a>], _: &Attrs) -> Results<'a> {
    let [weights, squares, steps, rate, decay, epsilon, gradient] = unpack(operands)?;
    let squares = decayed(squares, decay, gradient.square());
    let step = (steps + epsilon).sqrt() / (squares + epsilon).sqrt() * gradient;
    Ok(vec![weights - step * rate, squares, decayed(steps, decay, step.square())])
}

fn rms_prop<'a>(operands: &[Expr<'a>], _: &Attrs) -> Results<'a> {
    let [weights, squares, velocity, rate, decay, momentum, epsilon, gradient] = unpack(operands)?;
    let squares = decayed(squares, decay, gradient.square());
    let velocity = velocity * momentum + gradient * rate / (squares + epsilon).sqrt();
    Ok(vec![weights - velocity, squares, velocity])
}

/// RMSProp by the variance, which is the mean square less the squared mean.
fn centered_rms_prop<'a>(operands: &[Expr<'a>], attrs: &Attrs) -> Results<'a> {
    let [weights, mean, squares, velocity, rate, decay, momentum, epsilon, gradient] =
        unpack(operands)?;
    let mean = decayed(mean, decay, gradient);
    let epsilon = epsilon - mean.square();
    let mut new =
        rms_prop(&[weights, squares, velocity, rate, decay, momentum, epsilon, gradient], attrs)?;
    new.insert(1, mean);
    Ok(new)
}

fn adam<'a>(operands: &[Expr<'a>], attrs: &Attrs) -> Results<'a> {
    adam_with_peaks(unpack(operands)?, None, attrs)
}

fn amsgrad<'a>(operands: &[Expr<'a>], attrs: &Attrs) -> Results<'a> {
    let mut operands = unpack::<11>(operands)?.to_vec();
    let peaks = operands.remove(3);
    adam_with_peaks(unpack(&operands)?, Some(peaks), attrs)
}

/// `peaks` are the greatest mean squares so far, if the steps go by those.
fn adam_with_peaks<'a>(
    operands: [Expr<'a>; 10],
    peaks: Option<Expr<'a>>,
    attrs: &Attrs,
) -> Results<'a> {
    let [weights, mean, squares, power1, power2, rate, beta1, beta2, epsilon, gradient] = operands;
    let (mean, squares) =
        (decayed(mean, beta1, gradient), decayed(squares, beta2, gradient.square()));
    let peaks = peaks.map(|peaks| peaks.max(squares));
    let rate = rate * (1.0 - power2).sqrt() / (1.0 - power1);
    let direction =
        if is_set(attrs, "use_nesterov") { decayed(mean, beta1, gradient) } else { mean };
    let step = direction * rate / (peaks.unwrap_or(squares).sqrt() + epsilon);
    Ok([weights - step, mean, squares].into_iter().chain(peaks).collect())
}

fn adamax<'a>(operands: &[Expr<'a>], _: &Attrs) -> Results<'a> {
    let [weights, mean, peaks, power, rate, beta1, beta2, epsilon, gradient] = unpack(operands)?;
    let (mean, peaks) = (decayed(mean, beta1, gradient), (peaks * beta2).max(gradient.abs()));
    Ok(vec![weights - rate / (1.0 - power) * (mean / (peaks + epsilon)), mean, peaks])
}

fn ftrl<'a>(operands: &[Expr<'a>], attrs: &Attrs) -> Results<'a> {
    require!(
        !is_set(attrs, "multiply_linear_by_lr"),
        "reknit does not know `multiply_linear_by_lr`"
    );
    let mut operands = operands.to_vec();
    let shrinkage = if operands.len() == 9 { Some(operands.remove(7)) } else { None };
    let [weights, old_squares, linear, gradient, rate, l1, l2, power] = unpack(&operands)?;
    let squares = old_squares + gradient.square();
    let [old_pace, pace] = [old_squares, squares].map(|it| it.pow(-power) / rate);
    let shrunk = shrinkage.map_or(gradient, |it| gradient + weights * (it * 2.0));
    let linear = linear + shrunk - (pace - old_pace) * weights;
    let new = linear.abs().gt(l1).select((linear.sign() * l1 - linear) / (pace + l2 * 2.0), 0.0);
    Ok(vec![new, squares, linear])
}
