//! Kernels compute in one of three *lanes*, `f32`, `f64` and `i128`, and so are compiled three
//! times rather than once for each element type.

use std::borrow::Cow;

use bytemuck::Pod;
use bytes::Bytes;
use half::{bf16, f16, slice::HalfFloatSliceExt};

use crate::{DType, Tensor};

pub(crate) trait Lane: Copy + Default + PartialOrd + Send + Sync + 'static {
    /// The stored elements, converted: one for a splat.
    fn load(tensor: &Tensor) -> Cow<'_, [Self]>;
    fn store(dtype: DType, shape: &[usize], values: Vec<Self>) -> Tensor;
}

/// Evaluates `$body` with `$lane` naming the lane of `$dtype`.
macro_rules! with_lane {
    ($dtype:expr, $lane:ident => $body:expr) => {
        match $dtype {
            $crate::DType::F64 => {
                type $lane = f64;
                $body
            }
            dtype if dtype.is_float() => {
                type $lane = f32;
                $body
            }
            _ => {
                type $lane = i128;
                $body
            }
        }
    };
}
pub(crate) use with_lane;

/// Views bytes as elements, copying only if they are misaligned.
pub(crate) fn view<T: Pod>(bytes: &[u8]) -> Cow<'_, [T]> {
    bytemuck::try_cast_slice(bytes)
        .map_or_else(|_| Cow::Owned(bytemuck::pod_collect_to_vec(bytes)), Cow::Borrowed)
}

pub(crate) fn into_bytes<T: Pod + Send>(values: Vec<T>) -> Bytes {
    struct Owner<T>(Vec<T>);
    impl<T: Pod> AsRef<[u8]> for Owner<T> {
        fn as_ref(&self) -> &[u8] {
            bytemuck::cast_slice(&self.0)
        }
    }
    Bytes::from_owner(Owner(values))
}

fn read<T: Pod, L>(bytes: &[u8], convert: impl Fn(T) -> L) -> Vec<L> {
    view::<T>(bytes).iter().map(|&value| convert(value)).collect()
}

fn write<L, T: Pod + Send>(values: Vec<L>, convert: impl Fn(L) -> T) -> Bytes {
    into_bytes(values.into_iter().map(convert).collect())
}

/// `as` gives the conversions that are wanted: integers wrap, and floats saturate toward zero.
macro_rules! impl_lane {
    ($lane:ty, $native:expr, $to_i4:expr) => {
        #[allow(clippy::unnecessary_cast)]
        impl Lane for $lane {
            fn load(tensor: &Tensor) -> Cow<'_, [Self]> {
                let bytes = &tensor.stored_bytes()[..];
                Cow::Owned(match tensor.dtype() {
                    dtype if Some(dtype) == $native => return view(bytes),
                    DType::Bool => read(bytes, |v: u8| u8::from(v != 0) as Self),
                    DType::I4 => read(bytes, |v: i8| (v << 4 >> 4) as Self),
                    DType::I8 => read(bytes, |v: i8| v as Self),
                    DType::I16 => read(bytes, |v: i16| v as Self),
                    DType::I32 => read(bytes, |v: i32| v as Self),
                    DType::I64 => read(bytes, |v: i64| v as Self),
                    DType::U8 => read(bytes, |v: u8| v as Self),
                    DType::U16 => read(bytes, |v: u16| v as Self),
                    DType::U32 => read(bytes, |v: u32| v as Self),
                    DType::U64 => read(bytes, |v: u64| v as Self),
                    DType::F16 => {
                        view::<f16>(bytes).to_f32_vec().into_iter().map(|v| v as Self).collect()
                    }
                    DType::BF16 => read(bytes, |v: bf16| v.to_f32() as Self),
                    DType::F32 => read(bytes, |v: f32| v as Self),
                    DType::F64 => read(bytes, |v: f64| v as Self),
                })
            }

            fn store(dtype: DType, shape: &[usize], values: Vec<Self>) -> Tensor {
                let bytes = match dtype {
                    dtype if Some(dtype) == $native => into_bytes(values),
                    DType::Bool => write(values, |v| u8::from(v != Self::default())),
                    DType::I4 => write(values, $to_i4),
                    DType::I8 => write(values, |v| v as i8),
                    DType::I16 => write(values, |v| v as i16),
                    DType::I32 => write(values, |v| v as i32),
                    DType::I64 => write(values, |v| v as i64),
                    DType::U8 => write(values, |v| v as u8),
                    DType::U16 => write(values, |v| v as u16),
                    DType::U32 => write(values, |v| v as u32),
                    DType::U64 => write(values, |v| v as u64),
                    DType::F16 => write(values, |v| f16::from_f64(v as f64)),
                    DType::BF16 => write(values, |v| bf16::from_f64(v as f64)),
                    DType::F32 => write(values, |v| v as f32),
                    DType::F64 => write(values, |v| v as f64),
                };
                Tensor::from_parts(dtype, shape, bytes)
            }
        }
    };
}

impl_lane!(f32, Some(DType::F32), |v| (v as i8).clamp(-8, 7));
impl_lane!(f64, Some(DType::F64), |v| (v as i8).clamp(-8, 7));
impl_lane!(i128, None, |v| (v as i8) << 4 >> 4);

impl Tensor {
    /// There must be as many values as the shape has elements.
    pub fn from_f32s(shape: &[usize], values: Vec<f32>) -> Tensor {
        f32::store(DType::F32, shape, values)
    }
}
