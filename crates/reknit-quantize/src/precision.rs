use reknit_rewrite::WeightForm;
use reknit_runtimes::Target;
use reknit_tensor::DType;

use crate::Demands;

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

    /// Whether filters get 8 bits or fewer.
    pub fn rounds_weights(self) -> bool {
        ![Precision::Float16, Precision::Float].contains(&self)
    }

    /// Itself, and then each next step towards floats that the target runs well.
    pub fn ladder(self, demands: Demands) -> Vec<Precision> {
        // XNNPACK takes nothing in 16 bits, and the built-in kernels are far slower than floats.
        let takes_16_bits = demands.io.is_some() || demands.target == Target::Micro;
        let next = |precision: &Precision| match precision {
            Precision::Int8 if takes_16_bits => Some(Precision::Int16x8),
            _ if demands.io.is_some() => None,
            Precision::Int4 | Precision::Int8 => Some(Precision::Dynamic),
            // The accelerator refuses weights that become floats again.
            Precision::Int16x8 | Precision::Dynamic if demands.target != Target::Gpu => {
                Some(Precision::Weights)
            }
            Precision::Int16x8 | Precision::Dynamic | Precision::Weights => {
                Some(Precision::Float16)
            }
            Precision::Float16 => Some(Precision::Float),
            Precision::Float => None,
        };
        std::iter::successors(Some(self), next).collect()
    }

    /// Whether a layer is faster than in floats, and not only smaller.
    pub(crate) fn computes_in_integers(self) -> bool {
        self <= Precision::Dynamic
    }
}
