//! A file of definitions, and the signatures that it need not repeat.

use std::sync::{Arc, LazyLock};

use reknit_ir::{
    Body, Function, Module, OpId,
    tfr::{self, Definition, Library},
};
use reknit_rewrite::suggestion;
use reknit_syntax::{Skeleton, SourceError};

use crate::calls;

pub(crate) static BUILT_IN: LazyLock<Library> = LazyLock::new(|| {
    let (module, library) = lower("", include_str!("signatures.mlir"));
    debug_assert_eq!(module.errors, []);
    library
});

/// The definitions in `text`, if each of them calls only what there is, and as that must be called.
pub fn read_library(file: &str, text: &str) -> Result<Library, Vec<SourceError>> {
    let (module, library) = lower(file, text);
    if !module.errors.is_empty() {
        return Err(module.errors);
    }
    let errors: Vec<_> = module.functions.iter().flat_map(|it| faults(it, &library)).collect();
    if errors.is_empty() { Ok(library) } else { Err(errors) }
}

fn lower(file: &str, text: &str) -> (Module, Library) {
    let skeleton = Skeleton::new(text.to_owned(), Vec::new());
    let module = reknit_ir::lower(&skeleton, &reknit_syntax::parse(skeleton.text()));
    let entry = |it: &Function| {
        (it.header.name.clone(), Arc::new(Definition::detached(it, file, &skeleton)))
    };
    let library = module.functions.iter().map(entry).collect();
    (module, library)
}

fn faults(function: &Function, library: &Library) -> Vec<SourceError> {
    if !function.header.is_definition {
        return vec![SourceError::new(
            function.range,
            "a file of definitions may hold only `tfr.func`s",
        )];
    }
    let Some(body) = &function.body else { return Vec::new() };
    let fault = |op: OpId| {
        let name = calls::callee(&body[op])?;
        let signature = signature_name(&name);
        let signature = || {
            library
                .get(&*signature)
                .or(BUILT_IN.get(&*signature))
                .filter(|_| tfr::op_name(&name).is_some())
        };
        let message = match library.get(&name).filter(|it| it.body.is_some()).or_else(signature) {
            Some(definition) => calls::arguments(body, &body[op], definition).err()?,
            None => {
                let known =
                    library.keys().chain(BUILT_IN.keys()).map(|it| it.trim_end_matches('_'));
                undefined(&name) + &suggestion(&name, known.filter(|it| *it != name))
            }
        };
        Some(SourceError::new(function.ops[op.index()].range, message))
    };
    body.walk(Body::ENTRY).into_iter().filter_map(fault).collect()
}

pub(crate) fn signature_name(name: &str) -> String {
    format!("{name}_")
}

pub(crate) fn undefined(name: &str) -> String {
    match tfr::op_name(name) {
        Some(op) => {
            format!("`@{name}` has no body, and `{op}` no signature `@{}`", signature_name(name))
        }
        None => format!("`@{name}` has no body, and is not the name of an op"),
    }
}
