//! Weights that a checkpoint gives by name: to resources, and to the arguments of entries.

use reknit_syntax::{SourceError, TextRange, Token};
use reknit_tensor::DType;
use rustc_hash::FxHashSet;

use super::{Failure, Lowerer, Result, fail, function::Argument};
use crate::{
    Attr, BlockId, Catalog, Constant, IntoOp, LocationId, OpSource, SlotData, Type,
    catalog::{MAX_MISFITS, steps},
    resource::converted,
    stablehlo,
};

/// How the names start that exporters make up for constants, which no checkpoint holds.
const MADE_UP_PREFIXES: &[&str] = &[
    "TENSOR__",
    "torch_tensor_",
    "_tensor_constant",
    "lifted_tensor_",
    "__auto.constant",
    "dense_elements",
];

/// The tree in which Flax keeps the means and variances of batch norms.
const FLAX_STATISTICS: &str = "batch_stats";

/// An argument that becomes a constant.
pub(super) struct Bound<'a> {
    argument: Argument<'a>,
    location: LocationId,
    value: Option<Constant>,
}

impl<'a> Lowerer<'a> {
    /// The weight of this name, if there is a checkpoint that holds it.
    pub(super) fn bound(
        &mut self,
        at: TextRange,
        name: &str,
        dtype: DType,
        shape: &[usize],
    ) -> Option<Result<Constant>> {
        let catalog = self.catalog?;
        let index = catalog.find(name)?;
        let entry = &catalog.entries()[index];
        if catalog.fits(index, dtype, shape) {
            let data = SlotData::Bound { index, dtype: entry.dtype, shape: shape.into() };
            return Some(Ok(converted(self.slot(entry.dtype, shape, data), dtype)));
        }
        Some(self.misfit(at, |catalog| catalog.misfit(index, name, &Type::tensor(shape, dtype))))
    }

    /// The error for a weight that the checkpoint lacks. `way_out` ends the message.
    pub(super) fn unbound<T>(&mut self, at: TextRange, name: &str, way_out: &str) -> Result<T> {
        self.misfit(at, |catalog| catalog.lacks(name, way_out))
    }

    /// Fails if the checkpoint should have given this resource, whose data in the text is then old.
    pub(super) fn allow_data_from_text(&mut self, at: TextRange, name: &str) -> Result<()> {
        if self.catalog.is_none_or(|catalog| catalog.is_partial) || is_made_up(name) {
            return Ok(());
        }
        self.unbound(at, name, "; `--partial-weights` keeps the data in the text")
    }

    fn misfit<T>(&mut self, at: TextRange, why: impl Fn(&Catalog) -> String) -> Result<T> {
        self.misfits += 1;
        match (self.catalog, self.misfits) {
            (None, 1) => fail(
                at,
                "the file has no data for this resource: give a checkpoint with `--weights`, unless the file is cut short",
            ),
            (Some(catalog), ..=MAX_MISFITS) => fail(at, why(catalog)),
            (Some(_), count) if count == MAX_MISFITS + 1 => {
                fail(at, "this weight does not fit the checkpoint either; no more are listed")
            }
            _ => Err(Failure(None)),
        }
    }

    /// Takes those that the checkpoint holds out of the arguments of an entry.
    pub(super) fn take_bound(&mut self, arguments: &mut Vec<Argument<'a>>) -> Vec<Bound<'a>> {
        let (mut bound, mut names) = (Vec::new(), Vec::new());
        for (position, (token, ty)) in std::mem::take(arguments).into_iter().enumerate() {
            let location = self.scope.locations.get(token.text).copied().unwrap_or_default();
            let name = self.module.locations.name(location).unwrap_or_default().to_owned();
            let tensor = ty.storage().zip(ty.static_shape()).filter(|_| !name.is_empty());
            let value = tensor.and_then(|it| self.bound(token.range(), &name, it.0, it.1));
            names.push((token, name, value.is_some()));
            match value.map(|value| self.report(token.range(), value)) {
                Some(value) => {
                    self.scope.bound.push(position);
                    bound.push(Bound { argument: (token, ty), location, value });
                }
                None => arguments.push((token, ty)),
            }
        }
        self.report_strays(&names);
        bound
    }

    /// An argument is a weight as well if bound ones are in its tree, or are of its layer in another.
    fn report_strays(&mut self, names: &[(Token<'a>, String, bool)]) {
        let Some(catalog) = self.catalog else { return };
        let root = |name| steps(name).next().filter(|_| steps(name).skip(1).any(is_word));
        let roots: FxHashSet<_> =
            names.iter().filter(|it| it.2).filter_map(|it| root(&it.1)).collect();
        let layers: FxHashSet<_> =
            names.iter().filter(|it| it.2).map(|it| layer_in_tree(&it.1)).collect();
        let is_stray = |name| {
            let layer = layer_in_tree(name);
            root(name).is_some_and(|root| roots.contains(&root) || root == FLAX_STATISTICS)
                || !layer.is_empty() && layers.contains(&layer)
        };
        if !layers.is_empty() {
            self.warn_of_trees(names.iter().filter(|it| !it.2 && !is_stray(&it.1)));
        }
        for (token, name, _) in names.iter().filter(|it| !it.2 && is_stray(&it.1)).take(MAX_MISFITS)
        {
            if !catalog.is_partial {
                let way_out = "; `--partial-weights` leaves it an input";
                let outcome = self.unbound::<()>(token.range(), name, way_out);
                self.report(token.range(), outcome);
                continue;
            }
            let message = format!(
                "{} has no `{name}`, so that stays an input; the nearest names are {}",
                catalog.file,
                catalog.near(name, |_| true)
            );
            self.module.warnings.push(SourceError::new(token.range(), message));
        }
    }

    /// A tree of arguments beside other inputs may be one of inputs, or one that the checkpoint lacks.
    fn warn_of_trees<'n>(&mut self, inputs: impl Iterator<Item = &'n (Token<'a>, String, bool)>)
    where
        'a: 'n,
    {
        let Some(catalog) = self.catalog.filter(|catalog| !catalog.is_partial) else { return };
        let mut firsts: Vec<_> = inputs.collect();
        firsts.dedup_by_key(|(_, name, _)| steps(name).next().map(str::to_owned));
        if firsts.len() < 2 {
            return;
        }
        for (token, name, _) in firsts {
            if let Some(root) = steps(name).next().filter(|_| steps(name).skip(1).any(is_word)) {
                let message = format!(
                    "{} has nothing of `{root}`, so that stays an input; if it should, add `--partial-weights`",
                    catalog.file
                );
                self.module.warnings.push(SourceError::new(token.range(), message));
            }
        }
    }

    pub(super) fn define_bound(&mut self, block: BlockId, bound: Bound<'a>) {
        let Bound { argument: (name, ty), location, value } = bound;
        let values = value.map(|value| {
            let op = stablehlo::Constant { value: Attr::Elements(value) }.into_op();
            let op = self.scope.append(block, op, [ty], OpSource { range: name.range(), location });
            let result = self.scope.body[op].results[0].index();
            result..result + 1
        });
        let outcome = self.scope.define(name, values);
        self.report(name.range(), outcome);
    }
}

/// Whether an exporter named this resource, or a fold did, which puts a hash of 64 bits in the name.
fn is_made_up(name: &str) -> bool {
    let is_hash = |part: &str| part.len() == 16 && part.bytes().all(|it| it.is_ascii_hexdigit());
    MADE_UP_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || name.split('_').any(is_hash)
}

/// The steps between the root and the leaf of `params['norm']['scale']`.
fn layer_in_tree(name: &str) -> Vec<&str> {
    let mut layer: Vec<_> = steps(name).skip(1).collect();
    layer.pop();
    if layer.iter().copied().any(is_word) { layer } else { Vec::new() }
}

fn is_word(step: &str) -> bool {
    step.parse::<usize>().is_err()
}
