//! Every pass by its name, and pipelines as upstream's tools spell them.

use reknit_rewrite::{Options, Pass, RuleName, suggestion};

use crate::{
    adapt, flow, general, legalize, optimize, post_training, prepare, quantize, refine, stablehlo,
    tensorflow, uniform,
};

/// Every pass that `opt` can run.
pub static PASSES: &[&Pass] = &[
    &general::CANONICALIZE,
    &general::CSE,
    &general::FROM_RESOURCES,
    &general::INLINE,
    &general::RUNTIME_VERIFY,
    &general::SYMBOL_DCE,
    &general::TO_RESOURCES,
    &prepare::BUILD_COMPOSITES,
    &prepare::LOWER_COMPOSITES,
    &prepare::LOWER_QUANTIZE_CALLS,
    &prepare::REMOVE_BARRIERS,
    &prepare::DROP_ASSERTIONS,
    &prepare::LOWER_TO_CUSTOM_OPS,
    &prepare::PREPARE,
    &prepare::READ_COMPOSITE_CALLS,
    &refine::REFINE_SHAPES,
    &flow::BREAK_ISLANDS,
    &flow::CONVERT_CONTROL_FLOW,
    &flow::FORWARD_VALUES,
    &flow::RESOLVE_VARIABLES,
    &flow::STACK_LISTS,
    &flow::SIMPLIFY_CONTROL_FLOW,
    &flow::INFER_SHAPES,
    &flow::LEGALIZE_WHILE,
    &flow::OPTIMIZE_FUNCTIONAL_OPS,
    &flow::REDUCE_WHILE,
    &flow::HOIST_INVARIANTS,
    &flow::OUTLINE_WHILE,
    &flow::OUTLINE_IF,
    &flow::LEGALIZE_VARIABLES,
    &flow::LOWER_STATIC_LISTS,
    &flow::LEGALIZE_LISTS,
    &flow::RAISE_CUSTOM_OPS,
    &flow::KEEP_AS_CUSTOM,
    &flow::KEEP_AS_SELECT,
    &stablehlo::COMMUTE_TRANSPOSES,
    &stablehlo::FOLD_BROADCASTS,
    &stablehlo::FUSE_CONVOLUTION,
    &stablehlo::FUSE_MHLO_CONVOLUTION,
    &stablehlo::OPTIMIZE_HLO,
    &stablehlo::PREPARE_HLO,
    &stablehlo::UNFOLD_SPLATS,
    &stablehlo::UNFUSE_BATCH_NORM,
    &stablehlo::UNFUSE_MHLO_BATCH_NORM,
    &tensorflow::CONVERT,
    &tensorflow::IDENTIFY_DILATION,
    &tensorflow::LEGALIZE,
    &tensorflow::OPTIMIZE_LAYOUT,
    &tensorflow::PREPARE,
    &uniform::COMPOSE_TYPES,
    &uniform::LEGALIZE_QUANTIZED,
    &legalize::CONVERT_HLO,
    &legalize::COPY_REGION_RESULTS,
    &legalize::LEGALIZE_CHLO,
    &legalize::LEGALIZE_HLO,
    &optimize::FOLD_RESHAPES,
    &optimize::FOLD_TRANSPOSES,
    &optimize::FUSE_LAYERS,
    &optimize::OPTIMIZE,
    &optimize::OPTIMIZE_BROADCASTS,
    &optimize::OPTIMIZE_MATMULS,
    &optimize::RECOGNIZE_FUNCTIONS,
    &optimize::PUSH_TRANSPOSES,
    &optimize::REDUCE_RANKS,
    &optimize::REORDER_OPS,
    &optimize::TIDY,
    &quantize::FUSE_INTEGERS,
    &quantize::marks::LOWER,
    &quantize::annotate::PREPARE,
    &quantize::annotate::PROPAGATE_SCALES,
    &quantize::annotate::QUANTIZE_BIASES,
    &quantize::annotate::ASSUME_RANGES,
    &quantize::dynamic::PREPARE,
    &quantize::absorb::QUANTIZE,
    &quantize::absorb::FUSE_QDQ,
    &quantize::variables::QUANTIZE,
    &quantize::finish::POST_QUANTIZE,
    &quantize::finish::REMOVE_ANNOTATIONS,
    &quantize::finish::RETYPE_BOUNDARY,
    &quantize::finish::DECOMPOSE_HYBRIDS,
    &post_training::QUANTIZE,
    &post_training::QUANTIZE_BOUNDARY,
    &adapt::CLAMP_INFINITIES,
    &adapt::COUNT_ARITHMETIC,
    &adapt::FOLD_LARGE_CONSTANTS,
    &adapt::NARROW_WEIGHTS,
    &adapt::NARROW_X64,
    &adapt::SPLIT_STATES,
    &adapt::UNFOLD_SPLATS,
    &adapt::WIDEN_BF16,
    &crate::sparse::DENSE_TO_SPARSE,
    &crate::STORE_SPARSE,
    &crate::PREFER_GPU,
    &crate::PREFER_MICRO,
];

/// Passes in order, each with its options.
#[derive(Debug, Clone, Default)]
pub struct Schedule(pub Vec<(&'static Pass, Options)>);

impl Schedule {
    /// Adds the pass `name`, with options such as `key=value flag`.
    pub fn push(&mut self, name: &str, settings: &str) -> Result<(), String> {
        let Some(&pass) = PASSES.iter().find(|pass| pass.name == name) else {
            let hint = suggestion(name, PASSES.iter().map(|pass| pass.name));
            return Err(format!("there is no pass `{name}`{hint}"));
        };
        let options = read_options(pass, settings)?;
        if *pass != general::INLINE {
            self.0.push((pass, options));
            return Ok(());
        }
        let simplify = options.text(&general::DEFAULT_PIPELINE).to_owned();
        self.push_pipeline(&simplify)?;
        self.0.push((pass, options));
        self.push_pipeline(&simplify)
    }

    /// Adds the passes of `builtin.module(func.func(a, b{key=value}), c)`.
    pub fn push_pipeline(&mut self, text: &str) -> Result<(), String> {
        for item in split(text, |c| c == ',')? {
            let (name, rest) = item.split_at(item.find(['(', '{']).unwrap_or(item.len()));
            let inside = |open, close| rest.strip_prefix(open)?.strip_suffix(close);
            match (name.trim(), inside('(', ')'), inside('{', '}')) {
                // Every pass runs on every function, so the nesting says nothing.
                ("builtin.module" | "func.func" | "any", Some(nested), _) => {
                    self.push_pipeline(nested)?
                }
                (name, _, Some(settings)) => self.push(name, settings)?,
                (name, ..) if rest.is_empty() => self.push(name, "")?,
                _ => return Err(format!("`{item}` is not a pass, nor a `func.func(…)` of passes")),
            }
        }
        Ok(())
    }
}

fn read_options(pass: &Pass, settings: &str) -> Result<Options, String> {
    let mut options = Options::default();
    for setting in split(settings, char::is_whitespace)? {
        let (key, value) = match setting.split_once('=') {
            Some((key, value)) => (key, Some(unwrapped(value))),
            None => (setting, None),
        };
        let Some(option) = pass.options.iter().find(|option| option.name == key) else {
            let hint = suggestion(key, pass.options.iter().map(|option| option.name));
            return Err(format!("the pass `{}` has no option `{key}`{hint}", pass.name));
        };
        options.set(option, value).map_err(|wanted| format!("`{key}` must be {wanted}"))?;
    }
    Ok(options)
}

/// A value without the quotes or braces that kept it in one piece.
fn unwrapped(value: &str) -> &str {
    let inside = |(open, close)| value.strip_prefix(open)?.strip_suffix(close);
    [('"', '"'), ('\'', '\''), ('{', '}')].into_iter().find_map(inside).unwrap_or(value)
}

/// The pieces between those separators that lie outside all brackets and quotes.
fn split(text: &str, is_separator: fn(char) -> bool) -> Result<Vec<&str>, String> {
    let mut closers = Vec::new();
    let ends_piece = |c: char| {
        match (c, closers.last()) {
            (_, Some(&closer)) if c == closer => _ = closers.pop(),
            (_, Some('"' | '\'')) => {}
            ('"' | '\'', _) => closers.push(c),
            ('(', _) => closers.push(')'),
            ('{', _) => closers.push('}'),
            (_, innermost) => return innermost.is_none() && is_separator(c),
        }
        false
    };
    let pieces = text.split(ends_piece).map(str::trim).filter(|it| !it.is_empty()).collect();
    match closers.last() {
        Some(closer) => Err(format!("`{text}` lacks a closing `{closer}`")),
        None => Ok(pieces),
    }
}

/// The rule of `passes` that users know as `name`.
pub fn rule_named(passes: &[&Pass], name: &str) -> Result<RuleName, String> {
    let rules: Vec<_> =
        passes.iter().flat_map(|it| it.rule_names()).map(|it| (it.to_string(), it)).collect();
    rules.iter().find(|(known, _)| known == name).map(|&(_, rule)| rule).ok_or_else(|| {
        format!(
            "there is no rule `{name}`{}",
            suggestion(name, rules.iter().map(|it| it.0.as_str()))
        )
    })
}
