//! Pipelines, as upstream's tools spell them.

use reknit_passes::cleanup::{CANONICALIZE, DEFAULT_PIPELINE, INLINE};
use reknit_rewrite::{Options, Pass, PassList, suggestion};

use crate::{folding::upstream_folds, passes};

/// The pass `name`, with options such as `key=value flag`, and the passes that it brings along.
pub fn parse_pass(name: &str, settings: &str) -> Result<PassList, String> {
    let Some(pass) = passes().find(|pass| pass.name == name) else {
        let hint = suggestion(name, passes().map(|pass| pass.name));
        return Err(format!("there is no pass `{name}`{hint}"));
    };
    let options = read_options(pass, settings)?;
    if *pass == CANONICALIZE {
        return Ok(vec![
            (&reknit_tfr::CANONICALIZE, Options::folding_only(upstream_folds)),
            (pass, options),
        ]);
    }
    let around = match *pass == INLINE {
        true => parse_pipeline(options.text(&DEFAULT_PIPELINE))?,
        false => PassList::new(),
    };
    Ok([around.clone(), vec![(pass, options)], around].concat())
}

/// The passes of `builtin.module(func.func(a, b{key=value}), c)`.
pub fn parse_pipeline(text: &str) -> Result<PassList, String> {
    let mut schedule = PassList::new();
    for item in split(text, |c| c == ',')? {
        let (name, rest) = item.split_at(item.find(['(', '{']).unwrap_or(item.len()));
        let inside = |open, close| rest.strip_prefix(open)?.strip_suffix(close);
        schedule.extend(match (name.trim(), inside('(', ')'), inside('{', '}')) {
            // Every pass runs on every function, so the nesting says nothing.
            ("builtin.module" | "func.func" | "any", Some(nested), _) => parse_pipeline(nested)?,
            (name, _, Some(settings)) => parse_pass(name, settings)?,
            (name, ..) if rest.is_empty() => parse_pass(name, "")?,
            _ => return Err(format!("`{item}` is not a pass, nor a `func.func(…)` of passes")),
        });
    }
    Ok(schedule)
}

fn read_options(pass: &Pass, settings: &str) -> Result<Options, String> {
    let mut options = Options::folding_only(upstream_folds);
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
