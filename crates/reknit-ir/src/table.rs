//! What a row of an op table says. Rows are declared with [`ops!`].

mod flags;
mod kind;
mod views;

use reknit_tensor::{BinaryFn, Comparison, UnaryFn};

pub(crate) use self::views::{assemble, attr_name, decode, ops};
pub use self::{
    flags::{Traits, Types},
    kind::OpKind,
    views::{IntoOp, OpView},
};
use crate::{
    Attr, Field, Type,
    forms::Form,
    infer::ShapeFunction,
    verify::{Checked, Demand, Verifier},
};

/// The scalar function behind an op. Evaluation and legalization go by this, not by the op's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Computes {
    Unary(UnaryFn),
    Binary(BinaryFn),
    Compare(Comparison),
    /// Folds the axes in its second operand.
    Reduce(BinaryFn),
}

/// An op's numbers in the flatbuffer schema.
#[derive(Debug, Clone, Copy)]
pub struct Builtin {
    pub code: i32,
    /// The tag of its options table, or zero.
    pub options: u8,
    /// Whether that tag is one of the second union of options.
    pub is_second: bool,
}

/// What else lies in an op's `Operator` table.
#[derive(Clone, Copy)]
pub struct Layout {
    /// For each region, the options field that holds the index of its subgraph.
    pub subgraphs: &'static [u16],
    /// The result whose element type the first options field repeats.
    pub typed_result: Option<usize>,
    pub hints: Hints,
    /// The operands that the kernel updates in place, which must be variable tensors.
    pub states: &'static [usize],
    /// Whether an absent last operand is left out, as the kernel would not take −1 for it.
    pub omits_last: bool,
}

/// Options that upstream's dialect lacks. An op has each as an attribute if a file sets it.
pub type Hints = &'static [(&'static str, Field)];

/// What LiteRT's kernel for an op can run.
#[derive(Debug, Clone, Copy)]
pub struct Kernel {
    /// The index of the operand whose element type picks the code path.
    pub operand: usize,
    /// Each set of types, with the op version that first took it.
    pub versions: &'static [(Types, u8)],
    pub max_rank: usize,
}

impl Kernel {
    /// The lowest op version that takes `ty`, if any does.
    pub fn version(&self, ty: &Type) -> Option<u8> {
        self.versions.iter().find(|(types, _)| types.holds(ty)).map(|&(_, version)| version)
    }
}

pub struct AttrInfo {
    pub name: &'static str,
    /// Its field in the op's options table.
    pub field: Option<Field>,
    /// What it is when it is left out.
    pub default: fn() -> Option<Attr>,
    /// What its value must be, in words.
    pub expected: &'static str,
    pub(crate) accepts: fn(Option<&Attr>) -> bool,
}

impl AttrInfo {
    /// Whether leaving it out means something that no value does.
    pub fn is_optional(&self) -> bool {
        (self.accepts)(None) && (self.default)().is_none()
    }
}

/// One row of an op table.
pub struct OpInfo {
    pub name: &'static str,
    pub summary: &'static str,
    /// The names of the operands, but for a variadic last one.
    pub operands: &'static [&'static str],
    pub attrs: &'static [AttrInfo],
    pub traits: Traits,
    pub computes: Option<Computes>,
    pub builtin: Option<Builtin>,
    /// The builtin op that does the same with the same operands: see [`crate::tf::twin`].
    pub twin: Option<OpKind>,
    pub layout: Layout,
    pub kernel: Kernel,
    /// False for an op outside the tables, of which nothing else here is true.
    pub is_known: bool,
    pub(crate) is_variadic: bool,
    /// `None` for any number.
    pub(crate) results: Option<usize>,
    pub(crate) regions: Option<usize>,
    pub(crate) form: Form,
    /// What any such op must satisfy.
    pub(crate) verifier: Verifier,
    pub(crate) demands: &'static [Demand],
    /// The element types of upstream's runtime, as `verify::signature` reads them.
    pub(crate) signature: &'static str,
    /// What else it must satisfy to be run. Upstream's tools do not ask for this, so `opt` does not.
    pub(crate) fit: Verifier,
    /// How the shapes of its results follow from its operands: see [`crate::infer_shapes`].
    pub(crate) shapes: Option<ShapeFunction>,
    /// What the printer calls its results, if not by number.
    pub(crate) result_names: &'static [&'static str],
}

/// The words in which a row is written, after its name, operands and attributes.
impl OpInfo {
    pub(crate) const UNKNOWN: OpInfo = OpInfo {
        name: "",
        summary: "",
        attrs: &[],
        traits: Traits::NONE,
        computes: None,
        builtin: None,
        twin: None,
        layout: Layout {
            subgraphs: &[],
            typed_result: None,
            hints: &[],
            states: &[],
            omits_last: false,
        },
        kernel: Kernel { operand: 0, versions: &[], max_rank: usize::MAX },
        is_known: false,
        operands: &[],
        is_variadic: true,
        results: None,
        regions: Some(0),
        form: Form::Generic,
        verifier: |_: &Checked<'_>| Ok(()),
        fit: |_: &Checked<'_>| Ok(()),
        shapes: None,
        result_names: &[],
        demands: &[],
        signature: "",
    };

    /// Unless its row says otherwise, an op is pure and has one result.
    pub(crate) const KNOWN: OpInfo =
        OpInfo { is_known: true, traits: Traits::PURE, results: Some(1), ..OpInfo::UNKNOWN };

    pub(crate) const fn is(self, traits: Traits) -> OpInfo {
        OpInfo { traits: self.traits.and(traits), ..self }
    }

    pub(crate) const fn terminator(self) -> OpInfo {
        OpInfo { traits: Traits::TERMINATOR, results: Some(0), ..self }
    }

    pub(crate) const fn has_effects(self) -> OpInfo {
        OpInfo { traits: Traits::NONE, ..self }
    }

    pub(crate) const fn computes(self, computes: Computes) -> OpInfo {
        OpInfo { computes: Some(computes), ..self }
    }

    pub(crate) const fn results(self, count: usize) -> OpInfo {
        OpInfo { results: Some(count), ..self }
    }

    pub(crate) const fn gives(self, result_names: &'static [&'static str]) -> OpInfo {
        OpInfo { result_names, ..self.results(result_names.len()) }
    }

    pub(crate) const fn any_results(self) -> OpInfo {
        OpInfo { results: None, ..self }
    }

    pub(crate) const fn regions(self, regions: usize) -> OpInfo {
        OpInfo { regions: Some(regions), ..self }
    }

    pub(crate) const fn any_regions(self) -> OpInfo {
        OpInfo { regions: None, ..self }
    }

    pub(crate) const fn form(self, form: Form) -> OpInfo {
        OpInfo { form, ..self }
    }

    pub(crate) const fn verify(self, verifier: Verifier) -> OpInfo {
        OpInfo { verifier, ..self }
    }

    pub(crate) const fn demands(self, demands: &'static [Demand]) -> OpInfo {
        OpInfo { demands, ..self }
    }

    pub(crate) const fn typed(self, signature: &'static str) -> OpInfo {
        OpInfo { signature, ..self }
    }

    pub(crate) const fn fits(self, fit: Verifier) -> OpInfo {
        OpInfo { fit, ..self }
    }

    pub(crate) const fn shapes(self, function: ShapeFunction) -> OpInfo {
        OpInfo { shapes: Some(function), ..self }
    }

    pub(crate) const fn builtin(self, code: i32, options: u8) -> OpInfo {
        OpInfo { builtin: Some(Builtin { code, options, is_second: false }), ..self }
    }

    pub(crate) const fn builtin2(self, code: i32, options: u8) -> OpInfo {
        OpInfo { builtin: Some(Builtin { code, options, is_second: true }), ..self }
    }

    pub(crate) const fn subgraphs(self, subgraphs: &'static [u16]) -> OpInfo {
        OpInfo { layout: Layout { subgraphs, ..self.layout }, ..self }
    }

    pub(crate) const fn typed_result(self, result: usize) -> OpInfo {
        OpInfo { layout: Layout { typed_result: Some(result), ..self.layout }, ..self }
    }

    pub(crate) const fn hints(self, hints: Hints) -> OpInfo {
        OpInfo { layout: Layout { hints, ..self.layout }, ..self }
    }

    pub(crate) const fn updates(self, states: &'static [usize]) -> OpInfo {
        OpInfo { layout: Layout { states, ..self.layout }, ..self }
    }

    pub(crate) const fn omits_last(self) -> OpInfo {
        OpInfo { layout: Layout { omits_last: true, ..self.layout }, ..self }
    }

    pub(crate) const fn takes(self, versions: &'static [(Types, u8)]) -> OpInfo {
        OpInfo { kernel: Kernel { versions, ..self.kernel }, ..self }
    }

    pub(crate) const fn typed_by(self, operand: usize) -> OpInfo {
        OpInfo { kernel: Kernel { operand, ..self.kernel }, ..self }
    }

    pub(crate) const fn max_rank(self, max_rank: usize) -> OpInfo {
        OpInfo { kernel: Kernel { max_rank, ..self.kernel }, ..self }
    }
}
