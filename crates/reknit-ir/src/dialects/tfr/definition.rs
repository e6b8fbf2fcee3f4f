//! A `tfr.func`: its parameters, what its header must satisfy, and the op that its name stands for.

use std::{collections::BTreeMap, sync::Arc};

use reknit_syntax::Skeleton;
use reknit_tensor::{Result, ensure};
use smol_str::SmolStr;

use super::{Sort, keys};
use crate::{Attr, Attrs, Body, Function, Header, OpId, SlotData, Source, Type};

/// A composition, or without a body the signature of an op.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Definition {
    pub header: Header,
    pub body: Option<Arc<Body>>,
    /// Its file and the line of each op, unless it stands in the model.
    lines: Option<(SmolStr, Vec<usize>)>,
}

/// Definitions by their names.
pub type Library = BTreeMap<SmolStr, Arc<Definition>>;

pub struct Parameter<'a> {
    pub ty: &'a Type,
    /// The attribute of the op that it stands for; empty for tensors.
    pub name: &'a str,
    pub default: Option<&'a Attr>,
    /// Whether the op wants that attribute as a tensor.
    pub is_tensor_valued: bool,
}

impl<'a> Parameter<'a> {
    fn new((ty, attrs): &'a (Type, Attrs)) -> Parameter<'a> {
        let text = |key| attrs.get(key).and_then(Attr::as_str).unwrap_or_default();
        Parameter {
            ty,
            name: text("tfr.name"),
            default: attrs.get("tfr.default"),
            is_tensor_valued: text("tfr.type") == "tensor",
        }
    }
}

impl Definition {
    /// One that stands in the model.
    pub fn new(function: &Function) -> Definition {
        Definition { header: function.header.clone(), body: function.body.clone(), lines: None }
    }

    /// One of another file, whose text is all in `skeleton`. It holds its weights itself.
    pub fn detached(function: &Function, file: &str, skeleton: &Skeleton) -> Definition {
        let mut literal = |attr: &Attr| {
            let Attr::Elements(constant) = attr else { return None };
            let Source::Slot(slot) = constant.source() else { return None };
            let SlotData::Inline(tensor) = function.slots.get(slot.index as usize)? else {
                return None;
            };
            Some(Attr::Elements(tensor.clone().into()))
        };
        let Definition { mut header, mut body, .. } = Definition::new(function);
        body.iter_mut().for_each(|it| Arc::make_mut(it).map_attrs(literal));
        for (_, attrs) in &mut header.arguments {
            *attrs = attrs.map_leaves(&mut literal).unwrap_or(attrs.clone());
        }
        let lines = function.ops.iter().map(|it| skeleton.position(it.range.start()).line);
        Definition { header, body, lines: Some((file.into(), lines.collect())) }
    }

    /// Where an op of its body is, in words.
    pub fn place(&self, op: OpId) -> String {
        let line =
            |(file, lines): &(SmolStr, Vec<usize>)| format!(", at {file}:{}", lines[op.index()]);
        format!("in `@{}`{}", self.header.name, self.lines.as_ref().map(line).unwrap_or_default())
    }

    pub fn parameters(&self) -> impl Iterator<Item = Parameter<'_>> {
        self.header.arguments.iter().map(Parameter::new)
    }

    /// Whether it knows of an attribute of its op.
    pub fn names(&self, attr: &str) -> bool {
        self.header.attrs.get(attr).is_some() || self.parameters().any(|it| it.name == attr)
    }
}

/// `tf.MyOp` → `tf__my_op`. Each capital starts a word, so `tf.Conv2D` is `tf__conv2_d`.
pub fn function_name(op: &str) -> Option<String> {
    let letter = |c: char| match c {
        '.' => "_".to_owned(),
        'A'..='Z' => format!("_{}", c.to_ascii_lowercase()),
        _ => c.to_string(),
    };
    (!op.contains('_')).then(|| op.chars().map(letter).collect())
}

/// The other way.
pub fn op_name(function: &str) -> Option<String> {
    let (dialect, words) = function.split_once("__")?;
    let capitalized = |word: &str| {
        let rest = word.strip_prefix(|c: char| c.is_ascii_lowercase())?;
        Some(word[..1].to_ascii_uppercase() + rest)
    };
    let name =
        format!("{dialect}.{}", words.split('_').map(capitalized).collect::<Option<String>>()?);
    (function_name(&name)? == function).then_some(name)
}

/// Lists may come in any order and number only if attributes can tell where each one ends.
pub(crate) fn check_header(header: &Header) -> Result<()> {
    for (at, parameter) in header.arguments.iter().map(Parameter::new).enumerate() {
        let sort = Sort::of(parameter.ty);
        ensure!(sort != Sort::Builtin, "Builtin TensorType isn't allowed as the argument.");
        ensure!(
            sort.holds_tensors() || !parameter.name.is_empty(),
            "{at} attribute argument doesn't have a tfr.name attribute."
        );
    }
    let [arguments, results] = [header.argument_types(), header.result_types()];
    let is_value = |ty: &Type| !Sort::of(ty).holds_tensors();
    ensure!(
        arguments.is_sorted_by_key(is_value),
        "tfr.tensor/tfr.tensor_list argument should be before non tensor arguments."
    );
    let mut undefined = check_lists(header, &arguments, "argument")?;
    ensure!(
        !results.iter().any(is_value),
        "None tfr.tensor/tfr.tensor_list results aren't allowed as a result."
    );
    undefined.extend(check_lists(header, &results, "result")?);
    undefined.sort_unstable();
    undefined.dedup();
    ensure!(undefined.is_empty(), "Undefined attributes are used: {}", undefined.join(","));
    Ok(())
}

/// Gives the keys of `types` that the header does not declare.
fn check_lists<'a>(header: &Header, types: &'a [Type], side: &str) -> Result<Vec<&'a str>> {
    let undefined: Vec<_> =
        types.iter().flat_map(keys).filter(|key| header.attrs.get(key).is_none()).collect();
    let from_first_list = types.iter().map(Sort::of).skip_while(|&it| it != Sort::List);
    let later: Vec<_> = from_first_list.skip(1).filter(|_| !undefined.is_empty()).collect();
    ensure!(
        !later.contains(&Sort::Tensor),
        "tfr.tensor {side} should be before tfr.tensor_list {side}."
    );
    ensure!(!later.contains(&Sort::List), "More than one tfr.tensor_list {side} isn't allowed.");
    Ok(undefined)
}
