//! From a `tfr.call` to the op of TensorFlow that its signature describes.

use reknit_ir::{
    Attr, Attrs, Element, Op, OpId, OpKind, SmolStr, Type, Value, Values, check_fit, tf,
    tfr::{self, Definition, Sort},
    verify_op,
};
use reknit_rewrite::{Builder, RuleName};
use reknit_tensor::DType;
use rustc_hash::FxHashMap;

use crate::{
    calls::{self, Argument},
    facts::{Facts, to_elements},
    library,
    walk::{Goal, Halt, MAX_OPS, Step, Walk},
};

/// A `tfr.call` of `@tf__some_op`, with the signature `@tf__some_op_` → `tf.SomeOp`.
pub(crate) const RAISE: RuleName = RuleName("raise_call");

/// The op that a call stands for, before anything is built.
#[derive(Default)]
struct Raised<'d> {
    /// Each with the element type that the op takes it in.
    operands: Vec<(Value, Element)>,
    attrs: Vec<(SmolStr, Attr)>,
    /// What the keys in the signature's types stand for.
    keys: FxHashMap<&'d str, Attr>,
}

impl Walk<'_, '_> {
    pub(crate) fn raise(&mut self, id: OpId) -> Step {
        let call = self.editor.body()[id].clone();
        let name = calls::callee(&call).ok_or(Halt::Skip)?;
        let Some((signature, op_name)) = self.signature(&name).zip(tfr::op_name(&name)) else {
            return Err(Halt::Blocked(RAISE, library::undefined(&name)));
        };
        let (kind, raised) = (OpKind::named(&op_name), self.read_call(&call, &signature)?);
        let types = signature.header.result_types();
        let groups: Vec<_> =
            types.iter().map(|it| raised.elements(it)).collect::<Result<_, _>>()?;
        self.begin(RAISE, id)?;

        // The table's ops leave out the attributes that their results tell.
        let is_implied = |key: &str| {
            kind.is_known
                && !kind.has_attr(key)
                && types.iter().any(|it| tfr::keys(it).contains(&key))
        };
        let attrs = raised.attrs.into_iter().filter(|it| !is_implied(&it.0));
        let attrs: Attrs = attrs.chain(calls::hints(&call.attrs)).collect();
        let operands: Values =
            raised.operands.into_iter().map(|(it, to)| self.cast(id, it, to)).collect();
        let results = groups.iter().flatten().cloned().map(Type::unranked);
        let op = self.editor.insert(id, Op::new(kind, operands, attrs), results);
        self.check(op)?;
        self.infer_shapes(op);
        self.check(op)?;

        let (mut results, mut values) =
            (self.editor.body()[op].results.clone().into_iter(), Values::new());
        for (ty, group) in self.editor.body().types(&call.results).into_iter().zip(groups) {
            let is_list = Sort::of(&ty) == Sort::List;
            let item = if is_list { tfr::TENSOR } else { ty.clone() };
            let cast = |input| self.editor.before(id).build(tfr::Cast { input }, item.clone());
            let items: Values = results.by_ref().take(group.len()).map(cast).collect();
            values.push(if is_list {
                self.editor.before(id).build(tfr::BuildList { items }, ty)
            } else {
                items[0]
            });
        }
        self.editor.replace(id, &values);
        Ok(())
    }

    fn read_call<'d>(&self, call: &Op, signature: &'d Definition) -> Step<Raised<'d>> {
        let (editor, mut raised) = (&*self.editor, Raised::default());
        let arguments = calls::arguments(editor.body(), call, signature)?;
        for (at, (argument, parameter)) in
            arguments.into_iter().zip(signature.parameters()).enumerate()
        {
            let unknown = || Halt::Blocked(RAISE, format!("argument #{at} cannot be worked out"));
            let tensor = |value| {
                let tensor = editor.tensor_behind(value)?;
                Some((tensor, editor.body()[tensor].element()?.clone()))
            };
            let attr = match (argument, Sort::of(parameter.ty)) {
                (Argument::Given(value), Sort::Tensor) => {
                    raised.take_tensor(parameter.ty, tensor(value).ok_or_else(unknown)?)?;
                    continue;
                }
                (Argument::Given(list), Sort::List) => {
                    let items =
                        editor.items(list).and_then(|it| it.into_iter().map(tensor).collect());
                    raised.take_list(parameter.ty, items.ok_or_else(unknown)?);
                    continue;
                }
                (Argument::Given(value), _) => {
                    calls::fitted(editor.attr(value).ok_or_else(unknown)?, &parameter)?
                }
                (Argument::Attribute(attr), _) => attr,
            };
            let attr = match parameter.is_tensor_valued {
                true => to_elements(&attr)
                    .map(Attr::Elements)
                    .ok_or_else(|| format!("`{attr}` is no tensor"))?,
                false => attr,
            };
            raised.keys.insert(parameter.name, attr.clone());
            raised.attrs.push((parameter.name.into(), attr));
        }
        Ok(raised)
    }

    fn cast(&mut self, anchor: OpId, x: Value, element: Element) -> Value {
        let ty = self.editor.body()[x].with_element(element);
        match self.editor.body()[x] == ty {
            true => x,
            false => self.editor.before(anchor).build(tf::Cast { x, Truncate: false }, ty),
        }
    }

    fn check(&self, id: OpId) -> Result<(), String> {
        let (body, op) = (self.editor.body(), &self.editor.body()[id]);
        let verdict = verify_op(body, op).and_then(|()| check_fit(body, op));
        verdict.map_err(|error| format!("'{}' op {error}", op.kind))
    }

    /// Upstream leaves all but a constant's to a later pass. A definition may ask for any.
    fn infer_shapes(&mut self, id: OpId) {
        let (body, op) = (self.editor.body(), &self.editor.body()[id]);
        let known = |value| self.editor.definer(value)?.constant()?.literal().cloned();
        let shapes = match op.constant() {
            Some(constant) => Some([constant.shape().into()].into()),
            None if self.goal != Goal::Apply => None,
            None => reknit_ir::infer_shapes(op, &|it| body[it].clone(), &known).ok(),
        };
        for (result, sizes) in op.results.clone().into_iter().zip(shapes.unwrap_or_default()) {
            self.editor.retype(result, self.editor.body()[result].with_shape(&sizes));
        }
    }
}

/// The element type that a key such as `i32_` always stands for.
fn fixed(key: &str) -> Option<Element> {
    let dtype = DType::from_name(key.strip_suffix('_')?)?;
    matches!(dtype, DType::Bool | DType::I32 | DType::I64 | DType::F32).then(|| dtype.into())
}

fn type_attr(element: &Element) -> Attr {
    Attr::Type(Type::Scalar(element.clone()))
}

impl<'d> Raised<'d> {
    fn take_tensor(
        &mut self,
        ty: &'d Type,
        (tensor, element): (Value, Element),
    ) -> Result<(), String> {
        let key = tfr::keys(ty).first().copied();
        let element = key.and_then(fixed).unwrap_or(element);
        let attr = type_attr(&element);
        self.operands.push((tensor, element));
        match key.map(|key| (key, self.keys.entry(key).or_insert(attr.clone()))) {
            Some((key, first)) if *first != attr => {
                Err(format!("`{key}` cannot be both `{first}` and `{attr}`"))
            }
            _ => Ok(()),
        }
    }

    /// In a `<[N, T]>` all tensors get the type of the first. In a `<T>` each keeps its own.
    fn take_list(&mut self, ty: &'d Type, mut items: Vec<(Value, Element)>) {
        match tfr::keys(ty)[..] {
            [length, key] => {
                self.keys.insert(length, Attr::Int(items.len() as i64, DType::I32));
                if let Some(element) = fixed(key).or_else(|| Some(items.first()?.1.clone())) {
                    self.keys.insert(key, type_attr(&element));
                    items.iter_mut().for_each(|it| it.1 = element.clone());
                }
            }
            [key] => {
                _ = self
                    .keys
                    .insert(key, Attr::Array(items.iter().map(|it| type_attr(&it.1)).collect()))
            }
            _ => {}
        }
        self.operands.append(&mut items);
    }

    /// The element type of each tensor that a result of the signature stands for.
    fn elements(&self, ty: &Type) -> Result<Vec<Element>, String> {
        let of_attr =
            |attr: &Attr| if let Attr::Type(ty) = attr { ty.element().cloned() } else { None };
        let element = |key: &str| self.keys.get(key).and_then(of_attr).or_else(|| fixed(key));
        let length = |key: &str| {
            usize::try_from(self.keys.get(key)?.to_int()?).ok().filter(|&it| it <= MAX_OPS)
        };
        let keys = tfr::keys(ty);
        let elements = match (Sort::of(ty), &keys[..]) {
            (Sort::Tensor, [key]) => element(key).map(|it| vec![it]),
            (Sort::List, [count, key]) => {
                element(key).zip(length(count)).map(|(it, count)| vec![it; count])
            }
            (Sort::List, [key]) => {
                self.keys.get(key).and_then(|it| it.as_array()?.iter().map(of_attr).collect())
            }
            _ => {
                return Err(format!(
                    "a result of a signature must tell its type, as `!tfr.tensor<T>` does, but is `{ty}`"
                ));
            }
        };
        elements.ok_or_else(|| {
            format!("type {} can't be resolved for the signature of the op", keys.join(" × "))
        })
    }
}
