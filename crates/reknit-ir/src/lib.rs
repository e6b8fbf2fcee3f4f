//! The IR: types, attributes, bodies and the op tables, and the ways between them and text.
//!
//! A [`Body`] holds no names, no locations and no weights, so that it stays equal when only those
//! change. They lie beside it in a [`Module`].

mod attr;
mod binder;
mod body;
mod catalog;
mod codec;
mod constant;
mod copy;
pub mod cost;
mod def_use;
mod dialects;
mod forms;
mod infer;
pub mod interfaces;
mod listing;
mod location;
mod lower;
mod module;
pub mod port;
mod print;
mod rebind;
mod resource;
pub mod strings;
mod symbol;
mod table;
mod ty;
mod verify;
mod wire;

pub use smol_str::SmolStr;

pub use crate::{
    attr::{Attr, Attrs, ComplexElements, Float, Record},
    binder::Binder,
    body::{BlockId, Body, Op, OpId, Value, Values},
    catalog::{Catalog, CatalogEntry, Surplus, UNUSED_WEIGHTS},
    codec::AttrCodec,
    constant::{Constant, Formula, Recipe, Slot, Source},
    copy::Copier,
    def_use::DefUse,
    dialects::{
        arith, aten, chlo, foreign, func, mhlo, onnx, own, quant, scf, shape, stablehlo, tf,
        tf_device, tf_executor, tf_saved_model, tfl, tfr,
    },
    infer::{Known, Shapes, infer_shapes},
    listing::{ListedFunction, Listing},
    location::{Aliaser, Frame, LIBRARY_FOLDERS, LocationId, Locations},
    lower::{Lowered, is_weight, lower, parse_type},
    module::{Function, Header, InnerModule, Module, OpSource, SlotData},
    print::{Printing, Resolver, print_module, quoted, spelt},
    resource::Deferred,
    symbol::Symbol,
    table::{
        AttrInfo, Builtin, Computes, Hints, IntoOp, Kernel, Layout, OpInfo, OpKind, OpView, Traits,
        Types,
    },
    ty::{DYNAMIC, Element, Handle, HandleKind, QuantType, TensorType, Type},
    verify::{are_compatible, check_fit, verify_for_runtime, verify_op},
    wire::{Blob, Field, Wire, WireType},
};

#[cfg(test)]
mod tests;
