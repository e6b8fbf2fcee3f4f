//! Sizes that the user gives for a model's inputs, and the arguments that they belong to.

use reknit_ir::{Attr, DYNAMIC, Function, Header, Module, Symbol, are_compatible, port};
use reknit_passes::import::channels::Port;
use reknit_tensor::{Dims, shape};
use reknit_tflite::Signature;

use crate::{Compiler, Diagnostic, Settings, run::listed};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct InputShape {
    name: String,
    sizes: Dims,
}

impl std::str::FromStr for InputShape {
    type Err = String;

    /// Reads `NAME=1x224x224x3`.
    fn from_str(text: &str) -> Result<InputShape, String> {
        const FORM: &str = "expected a name and sizes, as in `input_0=1x224x224x3`";
        let (name, sizes) =
            text.rsplit_once('=').filter(|(name, _)| !name.is_empty()).ok_or(FORM)?;
        let size = |text: &str| match text.parse::<i32>() {
            Ok(size @ 1..) => Ok(size as usize),
            _ => Err(format!("`{text}` is not a size from 1 to {}", i32::MAX)),
        };
        let sizes: Dims =
            sizes.split('x').filter(|_| !sizes.is_empty()).map(size).collect::<Result<_, _>>()?;
        match i32::try_from(shape::count(&sizes)) {
            Ok(_) => Ok(InputShape { name: name.to_owned(), sizes }),
            Err(_) => Err(format!("no tensor of LiteRT has more than {} elements", i32::MAX)),
        }
    }
}

impl InputShape {
    /// Keras names inputs from `input_1` on, so a name of the signature goes before a number.
    fn position(&self, header: &Header) -> Option<usize> {
        let names = Signature::new(header, true).inputs;
        let numbered = || (0..names.len()).find(|at| self.name == format!("input_{at}"));
        names.iter().position(|name| *name == self.name).or_else(numbered)
    }
}

impl Settings {
    /// A later shape for the same input takes the place of an earlier one.
    pub fn fix_input_shape(&mut self, shape: InputShape) {
        self.input_shapes.retain(|it| it.name != shape.name);
        self.input_shapes.push(shape);
    }
}

/// The positions of the arguments that `shapes` name, each with its sizes.
fn of_arguments(shapes: &[InputShape], header: &Header) -> Vec<(usize, Dims)> {
    let placed = |it: &InputShape| Some((it.position(header)?, it.sizes.clone()));
    let fits = |(at, sizes): &(usize, Dims)| {
        let ty = &header.arguments[*at].0;
        are_compatible(ty, &ty.with_shape(sizes))
    };
    let mut fixed: Vec<_> =
        shapes.iter().filter(|_| header.is_public()).filter_map(placed).filter(fits).collect();
    let others = (0..header.arguments.len()).filter(|at| fixed.iter().all(|it| it.0 != *at));
    let implied: Vec<_> =
        others.filter_map(|at| Some((at, by_names(header, at, &fixed)?))).collect();
    fixed.extend(implied);
    fixed
}

fn size_names(header: &Header, at: usize) -> impl Iterator<Item = &str> {
    let names = header.arguments[at].1.get(port::SIZE_NAMES).and_then(Attr::as_array);
    names.into_iter().flatten().filter_map(Attr::as_str)
}

/// The sizes of an argument, if it shares the name of one with those that are `fixed`, and they agree on it.
fn by_names(header: &Header, at: usize, fixed: &[(usize, Dims)]) -> Option<Dims> {
    let written = header.arguments[at].0.shape()?;
    let mut sizes = Dims::from(written);
    for (size, name) in sizes.iter_mut().zip(size_names(header, at)) {
        let named = fixed.iter().flat_map(|(other, sizes)| size_names(header, *other).zip(sizes));
        let given: Dims =
            named.filter(|(other, _)| *other == name).map(|(_, &size)| size).collect();
        if *size == DYNAMIC && !name.is_empty() && given.windows(2).all(|pair| pair[0] == pair[1]) {
            *size = given.first().copied().unwrap_or(DYNAMIC);
        }
    }
    Some(sizes).filter(|sizes| **sizes != *written)
}

impl Compiler {
    /// Each argument that a given shape is for, by its function and its position.
    pub(crate) fn fixed_arguments(&self) -> Vec<(Symbol, usize, Dims)> {
        let mut fixed = Vec::new();
        for Function { symbol, header, .. } in &self.module().functions {
            let shapes = of_arguments(&self.settings.input_shapes, &self.moved_header(header));
            fixed.extend(shapes.into_iter().map(|(at, sizes)| (symbol.clone(), at, sizes)));
        }
        fixed
    }

    /// [`Compiler::fixed_arguments`], for a pass that runs before any channels are moved.
    pub(crate) fn fixed_arguments_as_written(&self) -> Vec<(Symbol, usize, Dims)> {
        let mut fixed = self.fixed_arguments();
        for (symbol, at, sizes) in &mut fixed {
            let header = &self.module().function(symbol).expect("it is in the module").header;
            if sizes.len() > 1 && self.moved_ports(header).contains(&Port::Input(*at)) {
                sizes[1..].rotate_right(1);
            }
        }
        fixed
    }

    /// The header of an entry, with its channels moved and the shapes that were given for its inputs.
    pub(crate) fn fixed_header(&self, function: &Function) -> Header {
        let mut header = self.moved_header(&function.header);
        for (at, sizes) in of_arguments(&self.settings.input_shapes, &header) {
            header.arguments[at].0 = header.arguments[at].0.with_shape(&sizes);
        }
        header
    }

    /// Checks that each shape is for an input of some entry, and fits all the inputs of its name.
    pub(crate) fn check_input_shapes(&self, module: &Module) -> Result<(), Vec<Diagnostic>> {
        let entries = || module.functions.iter().filter(|it| module.exports(it));
        let mut errors = Vec::new();
        for shape in &self.settings.input_shapes {
            let (name, sizes) = (&shape.name, &shape.sizes);
            let inputs = || entries().filter_map(|it| Some((it, shape.position(&it.header)?)));
            if inputs().next().is_none() {
                let names = entries().flat_map(|it| Signature::new(&it.header, true).inputs);
                let known = listed(names.collect::<Vec<_>>().iter());
                errors.push(Diagnostic::error(format!(
                    "cannot fix the shape of `{name}`: the model has no such input, but {known}"
                )));
            }
            for (function, at) in inputs() {
                let ty = &self.moved_header(&function.header).arguments[at].0;
                let Some(own) = ty.shape().filter(|own| !shape::admits(own, sizes)) else {
                    continue;
                };
                let differs =
                    |&axis: &usize| !shape::admits(&own[axis..=axis], &sizes[axis..=axis]);
                let why = match (0..own.len()).filter(|_| own.len() == sizes.len()).find(differs) {
                    Some(axis) => {
                        format!("the size {} along axis {axis}, not {}", own[axis], sizes[axis])
                    }
                    None => format!("{} axes, not {}", own.len(), sizes.len()),
                };
                let message = format!("cannot fix the shape of `{name}`: a `{ty}` has {why}");
                errors.push(Diagnostic::error(message).at(self.skeleton(), function.range));
            }
        }
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }
}
