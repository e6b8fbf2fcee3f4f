use std::sync::Arc;

pub use reknit_tensor::shape::DYNAMIC;
use reknit_tensor::{DType, Dims};
use smol_str::SmolStr;

use crate::Constant;

const PENDING: &str = "!reknit.pending";

/// The type of a value; cheap to clone.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Type {
    Tensor(Arc<TensorType>),
    Scalar(Element),
    /// The type of an absent operand.
    None,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TensorType {
    /// `None` if even the rank is unknown.
    pub shape: Option<Dims>,
    pub element: Element,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Element {
    Plain(DType),
    Quantized(Arc<QuantType>),
    Handle(Arc<Handle>),
    /// Any other type, carried through as it was spelt.
    Opaque(SmolStr),
}

/// `!tf_type.resource` or `!tf_type.variant`, with the types of the tensors behind it if they are known.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Handle {
    pub kind: HandleKind,
    pub subtypes: Vec<Type>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum HandleKind {
    /// A variable or a table.
    Resource,
    /// A tensor list, or some other structure.
    Variant,
}

impl HandleKind {
    pub fn name(self) -> &'static str {
        match self {
            HandleKind::Resource => "!tf_type.resource",
            HandleKind::Variant => "!tf_type.variant",
        }
    }

    pub(crate) fn named(name: &str) -> Option<HandleKind> {
        [HandleKind::Resource, HandleKind::Variant].into_iter().find(|it| it.name() == name)
    }

    /// The element type of such a handle.
    pub fn holding(self, subtypes: Vec<Type>) -> Element {
        Element::Handle(Arc::new(Handle { kind: self, subtypes }))
    }
}

/// `!quant.uniform`: a real value is `scale · (stored − zero_point)`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct QuantType {
    pub storage: DType,
    pub expressed: DType,
    /// The least and the greatest stored value.
    pub range: (i64, i64),
    /// The axis along which the parameters vary, if they do.
    pub axis: Option<usize>,
    /// `f64`: a scalar, or a vector along `axis`.
    pub scales: Constant,
    /// `i64`, in the shape of `scales`.
    pub zero_points: Constant,
}

impl Type {
    pub fn tensor(shape: &[usize], element: impl Into<Element>) -> Type {
        Type::Tensor(Arc::new(TensorType { shape: Some(shape.into()), element: element.into() }))
    }

    pub fn unranked(element: impl Into<Element>) -> Type {
        Type::Tensor(Arc::new(TensorType { shape: None, element: element.into() }))
    }

    /// The type of a value of which the file tells nothing. A rule may replace it by one of any type.
    pub fn pending() -> Type {
        Type::unranked(Element::Opaque(SmolStr::new_static(PENDING)))
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.element(), Some(Element::Opaque(name)) if name == PENDING)
    }

    pub fn handle(&self) -> Option<&Handle> {
        match self.element()? {
            Element::Handle(handle) => Some(handle),
            _ => None,
        }
    }

    pub fn is_handle(&self, kind: HandleKind) -> bool {
        self.handle().is_some_and(|it| it.kind == kind)
    }

    /// The type of a variable's value or of a list's items, if the handle's type tells it.
    pub fn subtype(&self) -> Option<&Type> {
        self.handle()?.subtypes.first()
    }

    pub fn element(&self) -> Option<&Element> {
        match self {
            Type::Tensor(tensor) => Some(&tensor.element),
            Type::Scalar(element) => Some(element),
            Type::None => None,
        }
    }

    /// The element type, unless it is quantized or opaque.
    pub fn dtype(&self) -> Option<DType> {
        match self.element()? {
            Element::Plain(dtype) => Some(*dtype),
            _ => None,
        }
    }

    /// The type of each part of the elements, if they are complex numbers.
    pub fn complex_part(&self) -> Option<DType> {
        match self.element()? {
            Element::Opaque(name) if name == "complex<f32>" => Some(DType::F32),
            Element::Opaque(name) if name == "complex<f64>" => Some(DType::F64),
            _ => None,
        }
    }

    /// The type in which the elements are stored.
    pub fn storage(&self) -> Option<DType> {
        self.dtype().or_else(|| Some(self.quantization()?.storage))
    }

    pub fn quantization(&self) -> Option<&QuantType> {
        match self.element()? {
            Element::Quantized(quantization) => Some(quantization),
            _ => None,
        }
    }

    /// The shape of a ranked tensor, in which sizes may be [`DYNAMIC`].
    pub fn shape(&self) -> Option<&[usize]> {
        match self {
            Type::Tensor(tensor) => tensor.shape.as_deref(),
            _ => None,
        }
    }

    pub fn static_shape(&self) -> Option<&[usize]> {
        self.shape().filter(|shape| !shape.contains(&DYNAMIC))
    }

    /// A tensor of the same elements.
    pub fn with_shape(&self, shape: &[usize]) -> Type {
        match self.element() {
            Some(element) if self.shape() != Some(shape) => Type::tensor(shape, element.clone()),
            _ => self.clone(),
        }
    }

    /// The same shape of other elements.
    pub fn with_element(&self, element: impl Into<Element>) -> Type {
        let element = element.into();
        match self {
            Type::Tensor(old) => {
                Type::Tensor(Arc::new(TensorType { shape: old.shape.clone(), element }))
            }
            _ => Type::Scalar(element),
        }
    }
}

impl From<DType> for Element {
    fn from(dtype: DType) -> Element {
        Element::Plain(dtype)
    }
}

impl From<QuantType> for Element {
    fn from(quantization: QuantType) -> Element {
        Element::Quantized(Arc::new(quantization))
    }
}

impl QuantType {
    /// The whole range of `storage`.
    pub fn full_range(storage: DType) -> (i64, i64) {
        let (low, high) = storage.int_range();
        (low as i64, high as i64)
    }

    /// The scale and the zero point, if the whole tensor has one of each and they are literals.
    pub fn per_tensor(&self) -> Option<(f64, i64)> {
        let (scale, zero_point) = (self.scales.splat_value()?, self.zero_points.splat_value()?);
        self.axis.is_none().then_some((scale, zero_point as i64))
    }
}
