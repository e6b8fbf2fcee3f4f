//! Puts the weights of one instance in the place of a template's parameters.
//!
//! Passes fold a parameter into recipes, and those into the scales of quantized types. So a parameter
//! may end up in any attribute or type of a body, and within the body of a recipe.

use rustc_hash::FxHashMap;

use crate::{Attr, Body, Constant, Formula, QuantType, Recipe, Source, Type, Value};

pub struct Binder<'a> {
    /// The constant for each [`Source::Parameter`].
    weights: &'a [Constant],
    /// Recipes share their operands, so without this a walk could take exponential time.
    bound: FxHashMap<Constant, Constant>,
}

impl<'a> Binder<'a> {
    pub fn new(weights: &'a [Constant]) -> Binder<'a> {
        Binder { weights, bound: FxHashMap::default() }
    }

    pub fn body(&mut self, template: &Body) -> Body {
        let mut body = template.clone();
        body.map_attrs(|attr| match attr {
            Attr::Elements(it) if it.has_parameters() => Some(Attr::Elements(self.constant(it))),
            Attr::Type(ty) => self.ty(ty).map(Attr::Type),
            _ => None,
        });
        for value in (0..body.value_count()).map(Value::new) {
            if let Some(ty) = self.ty(&body[value]) {
                body.set_type(value, ty);
            }
        }
        body
    }

    /// None if the type has no parameters.
    fn ty(&mut self, ty: &Type) -> Option<Type> {
        let old = ty.quantization()?;
        if !old.scales.has_parameters() && !old.zero_points.has_parameters() {
            return None;
        }
        let (scales, zero_points) = (self.constant(&old.scales), self.constant(&old.zero_points));
        Some(ty.with_element(QuantType { scales, zero_points, ..old.clone() }))
    }

    pub fn constant(&mut self, constant: &Constant) -> Constant {
        match constant.source() {
            Source::Parameter(index) => self.weights[*index as usize].clone(),
            Source::Recipe(recipe) if constant.has_parameters() => {
                if let Some(known) = self.bound.get(constant) {
                    return known.clone();
                }
                let bound = self.recipe(constant, recipe);
                self.bound.insert(constant.clone(), bound.clone());
                bound
            }
            _ => constant.clone(),
        }
    }

    fn recipe(&mut self, constant: &Constant, recipe: &Recipe) -> Constant {
        let operands: Vec<Constant> = recipe.operands.iter().map(|it| self.constant(it)).collect();
        // The weight may itself be a transpose, which the template could not see.
        if operands.first().is_some_and(|it| it.as_transpose().is_some())
            && let Some((_, permutation)) = constant.as_transpose()
        {
            return operands[0].transposed(permutation);
        }
        let mut body = recipe.body.clone();
        if body.has_parameters() {
            body = Formula::new(self.body(&body));
        }
        Constant::new(constant.dtype(), constant.shape(), Source::Recipe(Recipe { body, operands }))
    }
}
