use reknit_rewrite::WeightForm;
use reknit_tensor::DType;

/// How an op keeps its weights, and in what it computes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Precision {
    Int4,
    Int8,
    Int16x8,
    Dynamic,
    Weights,
    Float16,
    Float,
}

impl Precision {
    pub const ALL: [Precision; 7] = {
        use Precision::*;
        [Float16, Dynamic, Int8, Int16x8, Int4, Weights, Float]
    };

    pub fn name(self) -> &'static str {
        match self {
            Precision::Int4 => "int4",
            Precision::Int8 => "int8",
            Precision::Int16x8 => "int16x8",
            Precision::Dynamic => "dynamic",
            Precision::Weights => "weights",
            Precision::Float16 => "float16",
            Precision::Float => "float",
        }
    }

    pub fn named(name: &str) -> Option<Precision> {
        Precision::ALL.into_iter().find(|it| it.name() == name)
    }

    /// The type of its activations, if they are integers. Only those need calibration.
    pub fn storage(self) -> Option<DType> {
        match self {
            Precision::Int8 => Some(DType::I8),
            Precision::Int16x8 => Some(DType::I16),
            _ => None,
        }
    }

    /// What becomes of the weights of an op that does not compute in integers.
    pub(crate) fn weight_form(self) -> Option<WeightForm> {
        match self {
            Precision::Int4 => Some(WeightForm::Blocks),
            Precision::Dynamic => Some(WeightForm::Dynamic),
            Precision::Int8 | Precision::Int16x8 | Precision::Weights => Some(WeightForm::Int8),
            Precision::Float16 => Some(WeightForm::Half),
            Precision::Float => None,
        }
    }

    pub(crate) fn weight_bits(self) -> u32 {
        match self {
            Precision::Int4 => 4,
            Precision::Float16 => 16,
            Precision::Float => 32,
            _ => 8,
        }
    }

    /// Itself, and then each next step towards floats.
    pub fn ladder(self) -> impl Iterator<Item = Precision> {
        std::iter::successors(Some(self), |it| match it {
            Precision::Int4 => Some(Precision::Dynamic),
            Precision::Int8 => Some(Precision::Int16x8),
            Precision::Int16x8 | Precision::Dynamic => Some(Precision::Weights),
            Precision::Weights => Some(Precision::Float16),
            Precision::Float16 => Some(Precision::Float),
            Precision::Float => None,
        })
    }
}
