//! Damages models by an editor's edits. Whatever comes of it, nothing may panic, and the document
//! must be the one that a fresh read of its text gives. Files of definitions get the same damage.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
};

use reknit_compiler::{Definitions, Format};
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

/// Draws numbers below a bound.
fn dice(seed: u64, round: u64) -> impl FnMut(usize) -> usize {
    let mut draws = (0..).map(move |at| Digest::of(&(seed, round, at)).fraction());
    move |bound| (draws.next().unwrap() * bound as f64) as usize
}

fn keep(text: &str, name: &str) -> PathBuf {
    let path = std::env::temp_dir().join(format!("reknit-{name}.mlir"));
    std::fs::write(&path, text).unwrap();
    path
}

/// What to replace, and by what: whole tokens by their like, the digits in one, lines, or the rest.
fn mutation(text: &str, below: &mut impl FnMut(usize) -> usize) -> (Range<usize>, String) {
    let tokens: Vec<_> = tokenize(text, 0.into()).filter(|it| !it.kind.is_trivia()).collect();
    let oddity = ODDITIES[below(ODDITIES.len())].to_owned();
    let Some(&token) = tokens.get(below(tokens.len())) else { return (0..0, oddity) };
    let range = Range::<usize>::from(token.range());
    let line = |at: usize| text[..at].rfind('\n').map_or(0, |it| it + 1);
    let digits: Vec<_> =
        text.match_indices(|it: char| it.is_ascii_digit()).map(|it| it.0).collect();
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
    builds(document.compiler())
}

fn builds(compiler: &Compiler) -> bool {
    let build = compiler.build(Format::Tflite, &()).unwrap();
    assert!(build.diagnostics.iter().all(|it| !it.message.contains("fault in reknit")));
    build.output.is_some()
}

#[test]
fn no_edit_is_a_fault() {
    let (rounds, seed, mut built) = (setting("FUZZ_ROUNDS", 500), setting("FUZZ_SEED", 1), 0);
    let mut failures = Vec::new();
    for round in 0..rounds {
        let mut below = dice(seed, round);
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
                failures.push(keep(&text, &format!("fuzz-{seed}-{round}")));
                break;
            };
            built += u64::from(builds);
        }
    }
    assert!(failures.is_empty(), "these texts are faults: {failures:#?}");
    assert!(built > rounds / 20, "only {built} texts got as far as the writer");
}

const DEFINITIONS: &str = include_str!("../../../fixtures/definitions/ops.mlir");
const DEFINED_OPS: &str = r#"!t = tensor<2x6xf32>
!p = tensor<2x2xf32>
!i = tensor<2x4x4x3xf32>
!g = tensor<2x2x2x1xf32>
func.func @main(%x: !t, %i: !i, %b: tensor<2xf32>) -> (!p, !p, !g, tensor<i64>) {
  %0 = "tf.ScaledSwish"(%x) : (!t) -> !t
  %1 = "tf.Horner"(%0, %x, %x) {N = 2} : (!t, !t, !t) -> !t
  %2:2 = "tf.Offsets"(%1) {parts = 3} : (!t) -> (!p, !p)
  %3 = "tf.GroupEnergy"(%x) {groups = 2} : (!t) -> !p
  %4 = "tf.Step"(%2#0, %2#1) : (!p, !p) -> !p
  %5 = "tf.Dense"(%x, %0, %b) {act = "RELU"} : (!t, !t, tensor<2xf32>) -> !p
  %6 = "tf.Step"(%3, %5) : (!p, !p) -> !p
  %7 = "tf.GrayThumbnail"(%i) {step = 2} : (!i) -> !g
  %8 = "tf.CountLaterRows"(%x) : (!t) -> tensor<i64>
  return %4, %6, %7, %8 : !p, !p, !g, tensor<i64>
}"#;

#[test]
fn no_file_of_definitions_is_a_fault() {
    let (rounds, seed, mut built) = (setting("FUZZ_ROUNDS", 500), setting("FUZZ_SEED", 1), 0);
    let mut failures = Vec::new();
    for round in 0..rounds {
        let (range, new) = mutation(DEFINITIONS, &mut dice(seed, round));
        let text = [&DEFINITIONS[..range.start], &new, &DEFINITIONS[range.end..]].concat();
        let outcome = catch_unwind(|| {
            let Ok(definitions) = Definitions::parse("ops.mlir", &text) else { return false };
            let mut compiler = Compiler::default();
            compiler.define(Some(definitions));
            compiler.load_text(DEFINED_OPS).unwrap();
            builds(&compiler)
        });
        match outcome {
            Ok(builds) => built += u64::from(builds),
            Err(_) => failures.push(keep(&text, &format!("definitions-{seed}-{round}"))),
        }
    }
    assert!(failures.is_empty(), "these definitions are faults: {failures:#?}");
    assert!(built > rounds / 20, "only {built} files got as far as the writer");
}
