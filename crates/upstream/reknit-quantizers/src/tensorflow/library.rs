//! The functions that convert between floats and stored integers. They are in `library.mlir`.

use std::sync::LazyLock;

use reknit_ir::{Module, OpId, Symbol, Values};
use reknit_passes::prelude::*;
use reknit_rewrite::{ModuleEditor, Outlined};
use rustc_hash::FxHashMap;

use super::{options, spots::call};

pub(super) const QUANTIZE: &str = "quantize_i8";
pub(super) const DEQUANTIZE: &str = "dequantize_i8";
pub(super) const MEASURE: &str = "measure_i8";

static SOURCE: LazyLock<Module> = LazyLock::new(|| {
    let text = reknit_syntax::ingest(include_bytes!("library.mlir").as_slice(), |_| None);
    let skeleton = text.expect("the library is in memory").skeleton;
    reknit_ir::lower(&skeleton, &reknit_syntax::parse(skeleton.text()))
});

/// Adds those that the module lacks, so that a user may bring others of the same names and types.
pub(super) fn insert(module: &mut ModuleEditor<'_>) {
    let (Some(&parent), true) = (module.ids().first(), options::check_all(module)) else { return };
    for function in &SOURCE.functions {
        let is_there =
            module.ids().iter().any(|&it| module[it].header.name == function.header.name);
        if let Some(body) = function.body.clone().filter(|_| !is_there) {
            let originals = vec![OpId::new(0); body.op_count()];
            module.outline(parent, Outlined { header: function.header.clone(), body, originals });
        }
    }
}

/// The functions of the library that a module has.
pub(super) struct Library(FxHashMap<&'static str, Symbol>);

impl Library {
    pub(super) fn of(module: &ModuleEditor<'_>) -> Library {
        let find = |function: &'static reknit_ir::Function| {
            let wanted = &function.header;
            let mut members = module.ids().into_iter().map(|it| &module[it]);
            let member = members.find(|it| it.header.name == wanted.name)?;
            let header = member.header.clone().retyped(member.body());
            let fits = header.argument_types() == wanted.argument_types()
                && header.result_types() == wanted.result_types();
            fits.then(|| (wanted.name.as_str(), member.symbol.clone()))
        };
        Library(SOURCE.functions.iter().filter_map(find).collect())
    }

    pub(super) fn call(&self, name: &str, arguments: &[Value]) -> Attempt<Op> {
        let missing = || {
            blocked!(
                "the module has no `@{name}` of the type that `quant-insert-quantized-functions` gives it"
            )
        };
        Ok(call(Values::from(arguments), self.0.get(name).ok_or_else(missing)?.clone()))
    }
}
