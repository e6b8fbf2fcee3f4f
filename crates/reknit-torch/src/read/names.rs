//! The names of a program's inputs and outputs.

use serde::Deserialize;
use serde_json::Value;

use super::schema::{CallSignature, GraphModule};

fn call_signature(module: &GraphModule) -> Option<&CallSignature> {
    module.module_call_graph.iter().find(|call| call.fqn.is_empty())?.signature.as_ref()
}

/// The name of the parameter that a placeholder stands for, which PyTorch has put in lower case.
pub(super) fn input_name<'a>(module: &'a GraphModule, placeholder: &'a str) -> &'a str {
    let parameters =
        call_signature(module).and_then(|it| it.forward_arg_names.as_deref()).unwrap_or_default();
    let exact = parameters.iter().find(|name| *name == placeholder);
    let found = exact.or_else(|| parameters.iter().find(|name| name.to_lowercase() == placeholder));
    found.map_or(placeholder, String::as_str)
}

/// A tuple, a dictionary or a class of results, or else one result.
#[derive(Deserialize)]
struct Tree {
    r#type: Option<String>,
    context: Value,
    children_spec: Vec<Tree>,
}

/// For each result of `forward`, `None`s included, its keys and fields joined by dots. One that lies
/// only in tuples and lists has an empty name.
pub(super) fn output_names(module: &GraphModule) -> Vec<String> {
    let spec = call_signature(module)
        .and_then(|it| serde_json::from_str::<(u32, Tree)>(&it.out_spec).ok());
    let mut names = Vec::new();
    if let Some((_, tree)) = spec {
        tree.name_leaves(module, "", &mut names);
    }
    names
}

impl Tree {
    fn name_leaves(&self, module: &GraphModule, path: &str, names: &mut Vec<String>) {
        if self.r#type.is_none() {
            return names.push(path.to_owned());
        }
        let keys = self.keys(module).filter(|keys| keys.len() == self.children_spec.len());
        for (index, child) in self.children_spec.iter().enumerate() {
            let path = match (path, &keys) {
                ("", None) => String::new(),
                ("", Some(keys)) => keys[index].clone(),
                (_, None) => format!("{path}.{index}"),
                (_, Some(keys)) => format!("{path}.{}", keys[index]),
            };
            child.name_leaves(module, &path, names);
        }
    }

    fn keys(&self, module: &GraphModule) -> Option<Vec<String>> {
        let context = self.context.as_str()?;
        if let Some(tuple) = module.treespec_namedtuple_fields.get(context) {
            return Some(tuple.field_names.clone());
        }
        let context: Value = serde_json::from_str(context).ok()?;
        // A dataclass lists its fields, and then those that are `None`.
        let keys = context.get(0).and_then(Value::as_array).or(context.as_array())?;
        Some(
            keys.iter()
                .map(|key| key.as_str().map_or_else(|| key.to_string(), str::to_owned))
                .collect(),
        )
    }
}
