//! Sums of products over labelled axes, as products of matrices.

use crate::{diagonal::Diagonal, prelude::*};

/// The labels of `...` count down from here, so that they line up at the right as in NumPy.
const ELLIPSIS: usize = usize::MAX;

fn labels(term: &str, unnamed: usize) -> Dims {
    let named = |text: &str| text.chars().map(|letter| letter as usize).collect::<Dims>();
    let Some((before, after)) = term.split_once("...") else { return named(term) };
    let between: Dims = (0..unnamed).rev().map(|at| ELLIPSIS - at).collect();
    concat(&[&named(before), &between, &named(after)])
}

/// Any number of operands, which are multiplied from the left.
pub fn einsum<'a>(equation: &str, operands: &[Expr<'a>]) -> Attempt<Expr<'a>> {
    let equation = equation.replace(' ', "");
    let (inputs, output) =
        equation.split_once("->").map_or((&*equation, None), |it| (it.0, Some(it.1)));
    let unnamed =
        |(term, tensor): (&str, &Expr<'_>)| tensor.rank().saturating_sub(labels(term, 0).len());
    let terms = || inputs.split(',').zip(operands);
    let factors: Vec<_> = terms()
        .map(|term| Labelled { tensor: *term.1, labels: labels(term.0, unnamed(term)) })
        .collect();
    let all: Dims = factors.iter().flat_map(|factor| factor.labels.clone()).collect();
    let unnamed = terms().map(unnamed).max().unwrap_or(0);
    let output = output.map(|term| labels(term, unnamed)).unwrap_or_else(|| {
        // Without an arrow, the letters that occur once stay, in the order of the alphabet.
        let mut once = labels(&inputs.replace(['.', ','], ""), 0);
        once.retain(|label| all.iter().filter(|&other| other == label).count() == 1);
        once.sort_unstable();
        concat(&[&labels("...", unnamed), &once])
    });
    require!(
        inputs.split(',').count() == operands.len()
            && factors.iter().all(|factor| factor.labels.len() == factor.tensor.rank())
            && output.iter().all(|label| all.contains(label)),
        "the equation `{equation}` does not fit its operands"
    );
    let mut product = factors[0].clone().without_repeats();
    for (at, factor) in factors.iter().enumerate().skip(1) {
        let later = factors[at + 1..].iter().flat_map(|factor| factor.labels.clone());
        product = product.contract(
            factor.clone().without_repeats(),
            &later.chain(output.clone()).collect::<Dims>(),
        );
    }
    Ok(product.summed_but(&output).arranged(&output))
}

/// A tensor with a label for each axis.
#[derive(Clone)]
pub struct Labelled<'a> {
    pub tensor: Expr<'a>,
    pub labels: Dims,
}

impl<'a> Labelled<'a> {
    fn axes(&self, labels: &[usize]) -> Dims {
        labels.iter().filter_map(|label| self.labels.iter().position(|own| own == label)).collect()
    }

    fn labels_where(&self, keeps: impl Fn(&usize) -> bool) -> Dims {
        self.labels.iter().copied().filter(keeps).collect()
    }

    fn shape(&self, labels: &[usize]) -> Vec<Size<'a>> {
        self.axes(labels).into_iter().map(|axis| self.tensor.size(axis)).collect()
    }

    /// The tensor with its axes in the order of `labels`.
    pub fn arranged(&self, labels: &[usize]) -> Expr<'a> {
        self.tensor.permute(&self.axes(labels))
    }

    /// Takes the diagonal of each two axes that have the same label.
    fn without_repeats(self) -> Labelled<'a> {
        let rank = self.labels.len();
        let earlier = |axis: usize| {
            Some([self.labels[..axis].iter().position(|it| *it == self.labels[axis])?, axis])
        };
        let Some(pair) = (0..rank).find_map(earlier) else { return self };
        let tensor =
            Diagonal { axes: pair, offset: 0 }.take_first(self.tensor, self.tensor.size(pair[1]));
        let kept = concat(&[&shape::other_axes(rank, &pair), &pair[..1]]);
        Labelled { tensor, labels: pick(&self.labels, &kept) }.without_repeats()
    }

    fn summed_but(self, kept: &[usize]) -> Labelled<'a> {
        let axes = self.axes(&self.labels_where(|label| !kept.contains(label)));
        let are_units = axes.iter().all(|&axis| self.tensor.sizes()[axis] == 1);
        let tensor =
            if are_units { self.tensor.squeeze(&axes) } else { self.tensor.sum(&axes, false) };
        Labelled { tensor, labels: self.labels_where(|label| kept.contains(label)) }
    }

    /// Leaves out the axes of size one that broadcast against those of `other`.
    fn without_units(self, other: &Labelled<'a>) -> Labelled<'a> {
        let size = |it: &Labelled<'a>, label| it.shape(&[label]).first().map(|size| size.known());
        let broadcasts = |label| {
            size(&self, label) == Some(Some(1))
                && size(other, label).is_some_and(|it| it != Some(1))
        };
        let kept = self.labels_where(|&label| !broadcasts(label));
        self.summed_but(&kept)
    }

    /// The product with `other`, summed over all labels but those that are `needed` later.
    pub fn contract(self, other: Labelled<'a>, needed: &[usize]) -> Labelled<'a> {
        let left = self.without_units(&other);
        let right = other.without_units(&left).summed_but(&concat(&[needed, &left.labels]));
        let left = left.summed_but(&concat(&[needed, &right.labels]));
        let batch =
            left.labels_where(|label| right.labels.contains(label) && needed.contains(label));
        let depth = left.labels_where(|label| !needed.contains(label));
        let rows = left.labels_where(|label| !right.labels.contains(label));
        let columns = right.labels_where(|label| !left.labels.contains(label));
        let matrices = |it: &Labelled<'a>, rows: &[usize], columns: &[usize]| {
            let sizes = [rows, columns].map(|labels| Size::product(&it.shape(labels)));
            it.arranged(&concat(&[&batch, rows, columns]))
                .regroup(batch.len()..it.labels.len(), sizes)
        };
        let (a, b) = (matrices(&left, &rows, &depth), matrices(&right, &depth, &columns));
        let product = if depth.is_empty() { a * b } else { a.matmul(b) };
        let tensor = product.regroup(
            batch.len()..batch.len() + 2,
            [left.shape(&rows), right.shape(&columns)].concat(),
        );
        Labelled { tensor, labels: concat(&[&batch, &rows, &columns]) }
    }
}
