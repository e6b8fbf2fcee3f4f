//! The sets of flags in a row: what rules may assume of an op, and the types that its kernel takes.

use reknit_tensor::DType;

use crate::{Element, Type};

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
