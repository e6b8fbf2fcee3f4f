//! IR as text, spelt and numbered as MLIR does it.

mod attr;
mod float;
mod module;
mod names;
mod resources;

use std::{
    collections::BTreeMap,
    fmt::{self, Write},
};

use reknit_tensor::Tensor;
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use self::names::Names;
use crate::{
    Aliaser, Attr, Attrs, BlockId, Body, Constant, Header, Op, OpId, OpKind, Symbol, Type, Value,
    forms::{self, Form},
    mhlo::{self, Spelling},
    tf_saved_model,
};

/// Choices of what to print.
#[derive(Debug, Clone, Copy, Default)]
pub struct Printing {
    /// Every op in the generic form.
    pub generic: bool,
    pub locations: bool,
    /// Locations in place, without aliases.
    pub local_scope: bool,
    /// Leaves out the values of constants that have more elements, unless they are all one.
    pub elide_above: Option<usize>,
    /// What is folded out of a `dense_resource` is one too.
    pub folded_resources: bool,
    pub spelling: Spelling,
}

/// What the printer needs and the IR does not hold.
pub trait Resolver {
    fn printing(&self) -> Printing {
        Printing::default()
    }

    /// What stands within the `loc(…)` of an op, or else of the function with this index.
    fn location(&self, _function: usize, _op: Option<OpId>, _alias: Aliaser<'_>) -> Option<String> {
        None
    }

    fn name(&self, symbol: &Symbol) -> SmolStr {
        match symbol {
            Symbol::Named(name) => name.clone(),
            _ => "private".into(),
        }
    }

    /// The name of the `dense_resource` that a constant is, to be printed as one.
    fn resource_name(&self, _constant: &Constant) -> Option<SmolStr> {
        None
    }

    /// The values of a constant, if they can be had.
    fn value(&self, constant: &Constant) -> Option<Tensor> {
        constant.literal().cloned()
    }
}

/// Knows only what is in the IR itself.
struct Unresolved;

impl Resolver for Unresolved {}

/// Prints a module with these attributes and functions.
pub fn print_module<'a>(
    name: Option<&str>,
    attrs: &Attrs,
    functions: impl IntoIterator<Item = (&'a Header, Option<&'a Body>)>,
    resolver: &'a dyn Resolver,
) -> String {
    let unbound = |(header, body): (&'a Header, Option<&'a Body>)| {
        (header, body, body.and_then(|body| tf_saved_model::unbind_inputs(header, body)))
    };
    let functions: Vec<_> = functions.into_iter().map(unbound).collect();
    let functions = functions.iter().map(|(header, body, unbound)| {
        unbound.as_ref().map_or((*header, *body), |(header, body)| (header, Some(body)))
    });
    let mut printer = Printer::new(resolver);
    printer.printing.generic |= functions.clone().filter_map(|it| it.1).any(has_quantized_call);
    let written = printer.module(name, attrs, functions);
    debug_assert!(written.is_ok(), "a string takes any text");
    printer.text
}

/// TensorFlow's quantizers leave such calls between two passes. Its verifier refuses them, and MLIR
/// prints a module that does not verify in the generic form.
fn has_quantized_call(body: &Body) -> bool {
    let kinds = [crate::tf::PartitionedCall::KIND, crate::tf::XlaCallModule::KIND];
    let calls = (0..body.op_count()).map(|it| &body[OpId::new(it)]);
    let mut values = calls
        .filter(|op| kinds.contains(&op.kind))
        .flat_map(|op| op.operands.iter().chain(&op.results));
    values.any(|&it| body[it].quantization().is_some())
}

/// A string literal.
pub fn quoted(text: &str) -> String {
    let mut printer = Printer::new(&Unresolved);
    _ = printer.string(text);
    printer.text
}

/// A type in full, which a message may shorten.
pub fn spelt(ty: &Type) -> String {
    let mut printer = Printer::new(&Unresolved);
    _ = printer.ty(ty);
    printer.text
}

/// `(a, b)`.
pub(crate) fn type_list(types: &[Type]) -> String {
    format!("({})", types.iter().map(Type::to_string).collect::<Vec<_>>().join(", "))
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = spelt(self);
        // A type with a scale for each channel is too long for a message.
        match text.split_once('{').filter(|_| text.len() > 200) {
            Some((start, _)) => write!(f, "{start}{{…}}>>"),
            None => f.write_str(&text),
        }
    }
}

impl fmt::Display for Attr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = Printer::new(&Unresolved);
        printer.attr(self)?;
        f.write_str(&printer.text)
    }
}

pub(crate) struct Printer<'a> {
    text: String,
    resolver: &'a dyn Resolver,
    printing: Printing,
    /// The number of each location's alias.
    aliases: FxHashMap<String, usize>,
    resources: BTreeMap<SmolStr, Tensor>,
    /// The index of the function that is being printed.
    function: usize,
    body: &'a Body,
    names: Names,
    indent: usize,
}

impl Write for Printer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.write_str(text)
    }
}

impl<'a> Printer<'a> {
    fn new(resolver: &'a dyn Resolver) -> Printer<'a> {
        static EMPTY: std::sync::LazyLock<Body> = std::sync::LazyLock::new(Body::default);
        Printer {
            text: String::new(),
            resolver,
            resources: BTreeMap::new(),
            printing: resolver.printing(),
            aliases: FxHashMap::default(),
            function: 0,
            body: &EMPTY,
            names: Names::default(),
            indent: 1,
        }
    }

    /// Prints ` {…}` between `before` and `after`, unless it is empty.
    fn spaced_dict<'e>(
        &mut self,
        [before, after]: [&str; 2],
        entries: impl Iterator<Item = &'e (SmolStr, Attr)>,
    ) -> fmt::Result {
        let mut entries = entries.peekable();
        if entries.peek().is_none() {
            return Ok(());
        }
        write!(self, " {before}")?;
        self.dict(entries)?;
        self.write_str(after)
    }

    fn region(&mut self, block: BlockId) -> fmt::Result {
        self.block(block, block != Body::ENTRY || self.printing.generic)
    }

    /// Prints a region; without a label if its op's form declares the arguments.
    pub(crate) fn block(&mut self, block: BlockId, has_label: bool) -> fmt::Result {
        let body = self.body;
        self.write_str("{\n")?;
        if has_label && !body.arguments(block).is_empty() {
            self.start_line()?;
            self.write_str("^bb0")?;
            self.arguments(body.arguments(block))?;
            self.write_str(":\n")?;
        }
        self.indent += 1;
        body.ops(block).try_for_each(|op| self.op(op, block))?;
        self.indent -= 1;
        self.start_line()?;
        self.write_char('}')
    }

    /// `(%a: t, %b: u)`.
    pub(crate) fn arguments(&mut self, arguments: &[Value]) -> fmt::Result {
        self.write_char('(')?;
        self.separated(arguments, |this, &argument| {
            this.value(argument)?;
            this.write_str(": ")?;
            this.ty(this.ty_of(argument))
        })?;
        self.write_char(')')
    }

    pub(crate) fn body(&self) -> &'a Body {
        self.body
    }

    /// The name of an op that is to be spelt as MHLO has it.
    fn mhlo_name(&self, kind: OpKind) -> Option<SmolStr> {
        (self.printing.spelling == Spelling::Mhlo).then(|| mhlo::name(kind))?
    }

    pub(crate) fn name_of(&self, kind: OpKind) -> SmolStr {
        self.mhlo_name(kind).unwrap_or(SmolStr::new_static(kind.name))
    }

    pub(crate) fn start_line(&mut self) -> fmt::Result {
        (0..self.indent).try_for_each(|_| self.write_str("  "))
    }

    fn op(&mut self, id: OpId, block: BlockId) -> fmt::Result {
        let op = &self.body[id];
        let is_mhlo = self.mhlo_name(op.kind).is_some();
        let in_mhlo = || Op { attrs: mhlo::written_attrs(op.kind, &op.attrs), ..op.clone() };
        let respelt = self.with_resource(op).or_else(|| is_mhlo.then(in_mhlo));
        let op = respelt.as_ref().unwrap_or(op);
        self.start_line()?;
        if !op.results.is_empty() {
            let group = |value: &Value| self.names.of(*value).split('#').next().unwrap_or_default();
            let groups =
                op.results.chunk_by(|a, b| group(a) == group(b)).map(|it| match it.len() {
                    1 => group(&it[0]).to_owned(),
                    count => format!("{}:{count}", group(&it[0])),
                });
            let groups = groups.collect::<Vec<_>>().join(", ");
            self.write_str(&groups)?;
            self.write_str(" = ")?;
        }
        let name = self.name_of(op.kind);
        let name = name.strip_prefix("func.").filter(|_| block == Body::ENTRY).unwrap_or(&name);
        match op.kind.form {
            _ if self.printing.generic || is_mhlo && mhlo::lacks_form(op.kind) => {
                self.generic(op)?
            }
            Form::Plain(keywords, style) => {
                self.write_str(name)?;
                forms::print_plain(self, op, keywords, style)?;
            }
            Form::Custom { print, .. } => {
                self.write_str(name)?;
                print(self, op)?;
            }
            Form::Generic => self.generic(op)?,
        }
        self.location(Some(id))?;
        self.write_char('\n')
    }

    pub(crate) fn generic(&mut self, op: &Op) -> fmt::Result {
        let name = self.name_of(op.kind);
        write!(self, "\"{name}\"")?;
        self.operands_in_parens(op)?;
        self.properties_and_attrs(op, |this| {
            if op.regions.is_empty() {
                return Ok(());
            }
            this.write_str(" (")?;
            this.separated(&op.regions, |this, &region| this.region(region))?;
            this.write_char(')')
        })?;
        self.functional_type(op)
    }

    /// Prints the attributes of the op's row as `<{…}>`, then `between`, then the others.
    pub(crate) fn properties_and_attrs(
        &mut self,
        op: &Op,
        between: impl FnOnce(&mut Self) -> fmt::Result,
    ) -> fmt::Result {
        let carried = op
            .attrs
            .get(Attrs::PROPERTIES)
            .and_then(Attr::as_dict)
            .into_iter()
            .flat_map(Attrs::iter);
        let inherent = op.attrs.iter().filter(|(name, _)| op.kind.has_attr(name));
        self.spaced_dict(["<", ">"], carried.chain(inherent))?;
        between(self)?;
        let others = op
            .attrs
            .iter()
            .filter(|(name, _)| !op.kind.has_attr(name) && name != Attrs::PROPERTIES);
        self.spaced_dict(["", ""], others)
    }

    pub(crate) fn attr_dict(&mut self, op: &Op, printed: &[&str]) -> fmt::Result {
        self.spaced_dict(
            ["", ""],
            op.attrs.iter().filter(|(name, _)| !printed.contains(&name.as_str())),
        )
    }

    pub(crate) fn operands_in_parens(&mut self, op: &Op) -> fmt::Result {
        self.write_char('(')?;
        self.separated(&op.operands, |this, &operand| this.value(operand))?;
        self.write_char(')')
    }

    pub(crate) fn functional_type(&mut self, op: &Op) -> fmt::Result {
        self.write_str(" : ")?;
        self.signature(&self.body.types(&op.operands), &self.body.types(&op.results))
    }

    pub(crate) fn value(&mut self, value: Value) -> fmt::Result {
        self.text.write_str(self.names.of(value))
    }

    pub(crate) fn ty_of(&self, value: Value) -> &'a Type {
        &self.body[value]
    }

    pub(crate) fn types_of(&mut self, values: &[Value]) -> fmt::Result {
        self.separated(values, |this, &value| this.ty(this.ty_of(value)))
    }

    pub(crate) fn separated<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut print: impl FnMut(&mut Self, T) -> fmt::Result,
    ) -> fmt::Result {
        items.into_iter().enumerate().try_for_each(|(at, item)| {
            self.write_str(if at == 0 { "" } else { ", " })?;
            print(self, item)
        })
    }
}
