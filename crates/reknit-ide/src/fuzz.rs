//! Damages models by an editor's edits. Whatever comes of it, nothing may panic, and the document
//! must be the one that a fresh read of its text gives.

use std::panic::{AssertUnwindSafe, catch_unwind};

use reknit_db::Format;
use reknit_syntax::{Token, tokenize};
use reknit_tensor::Digest;

use super::*;

const MODELS: [&str; 5] = [
    crate::tests::MODEL,
    crate::tests::LOOP,
    include_str!("../../../fixtures/tflite/control.mlir"),
    include_str!("../../../fixtures/tflite/layers.mlir"),
    include_str!("../../../fixtures/models/jax_squeeze_excite/model.mlir"),
];
#[rustfmt::skip]
const ODDITIES: &[&str] = &[
    "", "0", "-1", "1", "7", "2147483648", "99999999999999999999", "1e999", "?", "*", "0x", "x",
    "\"", "{", "}", "(", ")", "[", "]", "<", ">", ",", "\n", "\0", "é", "😀", "i1", "none",
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |it| it.parse().unwrap())
}

/// What to replace, and by what: whole tokens by their like, the digits in one, lines, or the rest.
fn mutation(text: &str, below: &mut impl FnMut(usize) -> usize) -> (Range<usize>, String) {
    let tokens: Vec<_> = tokenize(text, 0.into()).filter(|it| !it.kind.is_trivia()).collect();
    let oddity = ODDITIES[below(ODDITIES.len())].to_owned();
    let Some(&token) = tokens.get(below(tokens.len())) else { return (0..0, oddity) };
    let range = Range::<usize>::from(token.range());
    let line = |at: usize| text[..at].rfind('\n').map_or(0, |it| it + 1);
    let digits: Vec<_> = text.match_indices(char::is_numeric).map(|it| it.0).collect();
    match below(10) {
        0..4 => {
            let alike: Vec<&Token<'_>> = tokens.iter().filter(|it| it.kind == token.kind).collect();
            (range, alike[below(alike.len())].text.to_owned())
        }
        4..7 if let Some(&at) = digits.get(below(digits.len())) => (at..at + 1, oddity),
        7 => (
            line(range.start)..line(range.start),
            text[line(range.start)..range.end].to_owned() + "\n",
        ),
        8 => (text.floor_char_boundary(range.start + below(range.len()))..text.len(), oddity),
        _ => (range, oddity),
    }
}

fn point(text: &str, at: usize) -> Point {
    let column = text[..at].rsplit('\n').next().unwrap_or_default().encode_utf16().count();
    Point { line: text[..at].matches('\n').count() as u32, column: column as u32 }
}

/// Tells whether the model still builds.
fn ask_everything(document: &Document, cursor: TextSize) -> bool {
    let whole = TextRange::up_to(TextSize::of(document.text()));
    _ = (document.errors(), document.notes(Verbosity::default(), &|_| None, &()));
    _ = (document.hover(cursor, &()), document.definition(cursor), document.references(cursor));
    _ = (document.completions(cursor), document.rename(cursor, "new"), document.functions());
    _ = (document.hints(whole, &()), document.highlights(whole), document.folds());
    let build = document.compiler().build(Format::Tflite, &()).unwrap();
    assert!(build.diagnostics.iter().all(|it| !it.message.contains("fault in reknit")));
    build.output.is_some()
}

#[test]
fn no_edit_is_a_fault() {
    let (rounds, seed, mut built) = (setting("FUZZ_ROUNDS", 500), setting("FUZZ_SEED", 1), 0);
    let mut failures = Vec::new();
    for round in 0..rounds {
        let mut draws = (0..).map(|at| Digest::of(&(seed, round, at)).fraction());
        let mut below = |bound: usize| (draws.next().unwrap() * bound as f64) as usize;
        let mut text = MODELS[below(MODELS.len())].to_owned();
        let mut document = Document::new(Settings::default());
        document.edit(None, Encoding::Utf16, &text).unwrap();
        for _ in 0..=below(2) {
            let (range, new) = mutation(&text, &mut below);
            let place = point(&text, range.start)..point(&text, range.end);
            text.replace_range(range, &new);
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                document.edit(Some(place.clone()), Encoding::Utf16, &new).unwrap();
                let skeleton = document.compiler().skeleton();
                assert!(*skeleton == reknit_syntax::Ingested::of_text(&text).unwrap().skeleton);
                ask_everything(&document, skeleton.offset(place.start, Encoding::Utf16))
            }));
            let Ok(builds) = outcome else {
                let path = std::env::temp_dir().join(format!("reknit-fuzz-{seed}-{round}.mlir"));
                std::fs::write(&path, &text).unwrap();
                failures.push(path);
                break;
            };
            built += u64::from(builds);
        }
    }
    assert!(failures.is_empty(), "these texts are faults: {failures:#?}");
    assert!(built > rounds / 20, "only {built} texts got as far as the writer");
}
