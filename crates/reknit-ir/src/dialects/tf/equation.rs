//! What an `Einsum` computes, in steps that other ops have.

use reknit_tensor::{Dims, DotDims, Error, Result, ensure, shape};

use super::Einsum;

/// Sums of single operands, then their product if there are two, then a transpose.
#[derive(Debug)]
pub struct Contraction {
    /// For each operand, the axes whose labels appear nowhere else.
    pub summed: Vec<Dims>,
    /// In the axes that those sums leave.
    pub product: DotDims,
    pub permutation: Dims,
}

/// The labels of `...` count down from here, so that they line up at the right as in NumPy.
const ELLIPSIS: usize = usize::MAX;

fn labels(term: &str, unnamed: usize) -> Dims {
    let named = |text: &str| text.chars().map(|it| it as usize).collect::<Dims>();
    let Some((before, after)) = term.split_once("...") else { return named(term) };
    let between: Dims = (0..unnamed).rev().map(|at| ELLIPSIS - at).collect();
    shape::concat(&[&named(before), &between, &named(after)])
}

/// Where each of `labels` is in `term`, leaving out those that it lacks.
fn positions(term: &[usize], labels: &[usize]) -> Dims {
    labels.iter().filter_map(|label| term.iter().position(|it| it == label)).collect()
}

fn those(term: &[usize], keeps: impl Fn(&usize) -> bool) -> Dims {
    term.iter().copied().filter(keeps).collect()
}

impl Einsum {
    /// The steps for operands of these ranks.
    pub fn contraction(&self, ranks: &[usize]) -> Result<Contraction> {
        let equation = self.equation.replace(' ', "");
        let misfit = || Error(format!("the equation `{equation}` does not fit its operands"));
        let (inputs, output) = equation.split_once("->").ok_or_else(misfit)?;
        let terms: Vec<&str> = inputs.split(',').collect();
        ensure!(terms.len() == ranks.len() && ranks.len() <= 2, "{}", misfit());
        let unnamed = |at: usize| ranks[at].saturating_sub(labels(terms[at], 0).len());
        let inputs: Vec<Dims> = (0..terms.len()).map(|at| labels(terms[at], unnamed(at))).collect();
        let output = labels(output, (0..terms.len()).map(unnamed).max().unwrap_or(0));
        ensure!(inputs.iter().map(|it| it.len()).eq(ranks.iter().copied()), "{}", misfit());
        ensure!(
            inputs.iter().all(|it| shape::is_identity(&positions(it, it))),
            "the equation `{equation}` takes a diagonal"
        );

        let is_needed = |label: &usize| {
            output.contains(label) || inputs.iter().filter(|it| it.contains(label)).count() > 1
        };
        let summed = inputs.iter().map(|it| positions(it, &those(it, |it| !is_needed(it))));
        let [lhs, rhs] =
            [0, 1].map(|at| inputs.get(at).map_or(Dims::new(), |it| those(it, is_needed)));
        let batch = those(&lhs, |it| rhs.contains(it) && output.contains(it));
        let depth = those(&lhs, |it| !output.contains(it));
        let free = |own: &[usize], other: &[usize]| those(own, |it| !other.contains(it));
        let made = shape::concat(&[&batch, &free(&lhs, &rhs), &free(&rhs, &lhs)]);
        let permutation = positions(&made, &output);
        ensure!(
            output.len() == made.len() && shape::is_permutation(&permutation, made.len()),
            "{}",
            misfit()
        );
        let product = DotDims {
            lhs_batch: positions(&lhs, &batch),
            rhs_batch: positions(&rhs, &batch),
            lhs_contracting: positions(&lhs, &depth),
            rhs_contracting: positions(&rhs, &depth),
        };
        Ok(Contraction { summed: summed.collect(), product, permutation })
    }
}
