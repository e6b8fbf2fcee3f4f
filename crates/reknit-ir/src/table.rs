//! What a row of an op table says, and the [`ops!`] macro that declares rows.

use std::{
    hash::{Hash, Hasher},
    sync::{LazyLock, Mutex},
};

use reknit_tensor::{BinaryFn, Comparison, DType, UnaryFn};
use rustc_hash::FxHashMap;

use crate::{
    Attr, AttrCodec, Element, Field, Op, SmolStr, Type, Value, aten, dialects,
    forms::Form,
    infer::ShapeFunction,
    mhlo, onnx,
    verify::{Checked, Demand, Verifier},
};

/// A typed view of some kinds of op.
pub trait OpView: Sized {
    fn accepts(kind: OpKind) -> bool;

    /// Reads an op of an accepted kind; this fails only for one that does not verify.
    fn from_op(op: &Op) -> Option<Self>;
}

pub trait IntoOp {
    /// The op, still without results.
    fn into_op(self) -> Op;
}

/// Declares a small set of flags.
macro_rules! flags {
    ($(#[$doc:meta])* $name:ident { $($(#[$flag_doc:meta])* $flag:ident = $bit:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub struct $name(u32);

        impl $name {
            pub const NONE: $name = $name(0);
            $($(#[$flag_doc])* pub const $flag: $name = $name(1 << $bit);)*

            pub const fn and(self, other: $name) -> $name {
                $name(self.0 | other.0)
            }

            pub const fn without(self, other: $name) -> $name {
                $name(self.0 & !other.0)
            }

            pub const fn contains(self, other: $name) -> bool {
                self.0 & other.0 == other.0
            }
        }
    };
}

flags! {
    /// What general rules may assume of an op.
    Traits {
        /// It has no effect but its results.
        PURE = 0,
        TERMINATOR = 1,
        CONSTANT = 2,
        /// Each element of the result depends only on the operands' elements at its index.
        ELEMENTWISE = 3,
        /// Its operands broadcast to the result as in NumPy.
        BROADCASTS = 4,
        /// Its result holds only elements of its first operand, so a splat stays a splat.
        MOVES = 5,
        /// It is a broadcast: it only repeats its first operand.
        REPEATS = 7,
        /// It does nothing if its result has the type of its first operand.
        RETYPES = 8,
        /// Its `fused_activation_function` is a function of its result, as a recurrent layer's is not.
        ACTIVATES = 9,
        /// It makes a large result out of few elements, so that to fold it may bloat a model.
        EXPANDS = 10,
        /// It rounds floats as quantization does, or undoes that. Folded, a weight would lose its scales.
        QUANTIZES = 11,
        /// It is a constant that stays beside its users, and is not moved to the top of its function.
        STAYS_WITH_USERS = 12,
        /// It is a constant that a conversion replaces where it stands.
        CONVERTED_IN_PLACE = 13,
        /// It ends a block out of which no constant may move.
        HOLDS_CONSTANTS = 14,
        /// The shapes of its results are a matter of validity, so `opt` checks them as `build` does.
        VERIFIES_SHAPES = 15,
        /// It stands in a module, beside the functions.
        DECLARES = 16,
        /// Some rows of its result follow from just those rows of the operands that are matrices as high
        /// as it, and from the whole of the others. A large weight then need not be in memory at once.
        BY_ROWS = 17,
    }
}

flags! {
    /// A set of element types. Those with a `Q` are quantized.
    Types {
        F32 = 0,
        F16 = 1,
        BOOL = 2,
        I8 = 3,
        I16 = 4,
        I32 = 5,
        I64 = 6,
        U8 = 7,
        U32 = 8,
        QI8 = 9,
        QU8 = 10,
        QI16 = 11,
        F64 = 12,
        U16 = 13,
        QI4 = 14,
        QI32 = 15,
        STRING = 16,
        COMPLEX = 17,
        RESOURCE = 18,
        BF16 = 19,
        I4 = 21,
        /// Any type that no other flag stands for.
        OTHER = 20,
    }
}

impl Types {
    pub const ALL: Types = Types(u32::MAX);

    /// Whether the elements of `ty` are in the set.
    pub fn holds(self, ty: &Type) -> bool {
        self.contains(match (ty.storage(), ty.quantization().is_some()) {
            (Some(DType::F32), _) => Types::F32,
            (Some(DType::F16), _) => Types::F16,
            (Some(DType::BF16), _) => Types::BF16,
            (Some(DType::Bool), _) => Types::BOOL,
            (Some(DType::I8), false) => Types::I8,
            (Some(DType::I16), false) => Types::I16,
            (Some(DType::I32), false) => Types::I32,
            (Some(DType::I64), false) => Types::I64,
            (Some(DType::U8), false) => Types::U8,
            (Some(DType::U32), false) => Types::U32,
            (Some(DType::I8), true) => Types::QI8,
            (Some(DType::U8), true) => Types::QU8,
            (Some(DType::I16), true) => Types::QI16,
            (Some(DType::F64), _) => Types::F64,
            (Some(DType::U16), false) => Types::U16,
            (Some(DType::I4), false) => Types::I4,
            (Some(DType::I4), true) => Types::QI4,
            (Some(DType::I32), true) => Types::QI32,
            _ => match ty.element().map(Element::stored_name) {
                Some("!tf_type.string") => Types::STRING,
                Some("complex<f32>") => Types::COMPLEX,
                Some("!tf_type.resource") => Types::RESOURCE,
                _ => Types::OTHER,
            },
        })
    }
}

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

/// Which op something is: a pointer to its row.
#[derive(Clone, Copy)]
pub struct OpKind(pub(crate) &'static OpInfo);

type Registry = FxHashMap<&'static str, OpKind>;

impl OpKind {
    /// Every op in the tables.
    pub fn all() -> impl Iterator<Item = OpKind> {
        dialects::all()
    }

    /// The op of this name, if the tables have one.
    pub fn known(name: &str) -> Option<OpKind> {
        static KNOWN: LazyLock<Registry> = LazyLock::new(|| {
            let in_mhlo = |kind| Some((&*String::from(mhlo::name(kind)?).leak(), kind));
            OpKind::all().map(|it| (it.name, it)).chain(OpKind::all().filter_map(in_mhlo)).collect()
        });
        KNOWN.get(name).copied()
    }

    /// An op outside the tables gets a row that lasts as long as the process. It says nothing, unless
    /// the op is one of PyTorch's or of ONNX's.
    pub fn named(name: &str) -> OpKind {
        static UNKNOWN: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);
        OpKind::known(name).unwrap_or_else(|| {
            let mut unknown = UNKNOWN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
            unknown.get(name).copied().unwrap_or_else(|| {
                let name = &*name.to_owned().leak();
                let row = match name {
                    _ if name.starts_with(aten::PREFIX) => aten::OPEN_ROW,
                    _ if name.starts_with(onnx::PREFIX) => onnx::OPEN_ROW,
                    _ => OpInfo::UNKNOWN,
                };
                let kind = OpKind(Box::leak(Box::new(OpInfo { name, ..row })));
                unknown.insert(name, kind);
                kind
            })
        })
    }

    pub fn is(self, traits: Traits) -> bool {
        self.traits.contains(traits)
    }

    pub fn dialect(self) -> &'static str {
        self.0.name.split('.').next().unwrap_or_default()
    }

    pub fn has_attr(self, name: &str) -> bool {
        self.attrs.iter().any(|attr| attr.name == name)
    }
}

impl std::ops::Deref for OpKind {
    type Target = OpInfo;

    fn deref(&self) -> &OpInfo {
        self.0
    }
}

impl PartialEq for OpKind {
    fn eq(&self, other: &OpKind) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for OpKind {}

impl Hash for OpKind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl std::fmt::Display for OpKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

impl std::fmt::Debug for OpKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

/// A field's name without the `r#` that a keyword needs.
pub(crate) const fn attr_name(field: &'static str) -> &'static str {
    match field.as_bytes() {
        [b'r', b'#', ..] => field.split_at(2).1,
        _ => field,
    }
}

/// The op of a view. `attrs` are in the order of the row, and `None` leaves one out.
pub(crate) fn assemble(
    kind: OpKind,
    operands: &[Value],
    rest: &[Value],
    attrs: &mut [Option<Attr>],
) -> Op {
    let attrs = kind.attrs.iter().zip(attrs);
    let attrs =
        attrs.filter_map(|(info, attr)| Some((SmolStr::new_static(info.name), attr.take()?)));
    Op::new(kind, operands.iter().chain(rest).copied(), attrs.collect())
}

pub(crate) fn decode<T: AttrCodec>(attr: Option<&Attr>, default: fn() -> Option<T>) -> Option<T> {
    attr.map_or_else(|| default().or_else(T::absent), T::decode)
}

/// Declares a dialect's ops, a row each:
///
/// ```text
/// /// The summary.
/// View = "dialect.name"(operand, *more) { attribute: Type = default => options_field } .word(…);
/// ```
///
/// A row makes a struct `View`, whose fields are the operands and attributes, and the [`OpInfo`]
/// behind `View::KIND`. The `.word(…)` calls are methods of [`OpInfo`]. After the field,
/// `or 1` gives the schema's default, and `as Type` says how to read an attribute for the file.
macro_rules! ops {
    ($(
        $(#[doc = $doc:literal])+
        $view:ident = $name:literal ($($operand:ident $(,)?)* $(* $rest:ident)?)
        $({ $($attr:ident: $ty:ty $(= $default:expr)? $(=> $field:literal $(or $fallback:literal)? $(as $wired:ty)?)?),* $(,)? })?
        $(.$word:ident($($argument:expr),*))*;
    )*) => {
        pub(in $crate::dialects) static TABLE: &[$crate::OpKind] = &[$($view::KIND),*];

        $(
            $(#[doc = $doc])+
            #[derive(Debug, Clone)]
            pub struct $view {
                $(pub $operand: $crate::Value,)*
                $(pub $rest: $crate::Values,)?
                $($(pub $attr: $ty,)*)?
            }

            impl $view {
                pub const KIND: $crate::OpKind = {
                    static INFO: $crate::OpInfo = $crate::OpInfo {
                        name: $name,
                        summary: concat!($($doc),+).trim_ascii(),
                        operands: &[$(stringify!($operand)),*],
                        is_variadic: !<[&str]>::is_empty(&[$(stringify!($rest))?]),
                        attrs: &[$($({
                            fn decode(attr: Option<&$crate::Attr>) -> Option<$ty> {
                                $crate::table::decode(attr, || $crate::table::ops!(@option $($default)?))
                            }
                            $crate::AttrInfo {
                                name: $crate::table::attr_name(stringify!($attr)),
                                field: $crate::table::ops!(@option $(
                                    $crate::Field::of::<$crate::table::ops!(@first $($wired,)? $ty)>($field)$(.or($fallback))?
                                )?),
                                expected: <$ty as $crate::AttrCodec>::EXPECTED,
                                accepts: |attr| decode(attr).is_some(),
                                default: || $crate::AttrCodec::encode(decode(None)?),
                            }
                        }),*)?],
                        ..$crate::OpInfo::KNOWN
                    }
                    $(.$word($($argument),*))*;
                    $crate::OpKind(&INFO)
                };
            }

            impl $crate::OpView for $view {
                fn accepts(kind: $crate::OpKind) -> bool {
                    kind == Self::KIND
                }

                #[allow(unused_mut, unused_variables)]
                fn from_op(op: &$crate::Op) -> Option<Self> {
                    let mut operands = op.operands.iter().copied();
                    Some($view {
                        $($operand: operands.next()?,)*
                        $($rest: operands.collect(),)?
                        $($($attr: $crate::table::decode(op.attrs.get(const { $crate::table::attr_name(stringify!($attr)) }), || {
                            $crate::table::ops!(@option $($default)?)
                        })?,)*)?
                    })
                }
            }

            impl $crate::IntoOp for $view {
                fn into_op(self) -> $crate::Op {
                    let rest: &[$crate::Value] = $crate::table::ops!(@first_of $(&self.$rest,)? &[]);
                    let attrs = &mut [$($($crate::AttrCodec::encode(self.$attr)),*)?];
                    $crate::table::assemble(Self::KIND, &[$(self.$operand),*], rest, attrs)
                }
            }
        )*
    };
    (@first $first:ty $(, $other:ty)?) => { $first };
    (@first_of $first:expr $(, $other:expr)?) => { $first };
    (@option) => { None };
    (@option $value:expr) => { Some($value) };
}
pub(crate) use ops;
