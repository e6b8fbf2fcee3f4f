//! Holds templates and reuse to the plain way, in which every op is read.

use std::sync::Arc;

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use reknit_syntax::{Ingested, Token, tokenize};
use reknit_tensor::DType;

use super::*;
use crate::CatalogEntry;

/// A model with all that an op can depend on beyond its own text.
fn model() -> String {
    let (floats, ints) = ("0000803F".repeat(32), "01000000".repeat(32));
    let mark = r#"stablehlo.custom_call @mark_tensor(%3) {backend_config = "{\"id\": \""#;
    format!(
        r#"#a = loc("a.py":1:2)
#shared = dense<[1.0, 2.0]> : tensor<2xf32>
!v = tensor<2xf32>
module {{
  func.func @main(%x: !v loc("x"), %y: !v loc("bias")) -> !v {{
    %w = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32> loc(#a)
    %v = stablehlo.constant dense<[3.0, 4.0]> : tensor<2xf32> loc(#b)
    %p = stablehlo.constant dense<"0x{floats}"> : tensor<32xf32> loc(#a)
    %q = stablehlo.constant dense<"0x{ints}"> : tensor<32xi32>
    %e = stablehlo.constant dense<"0x"> : tensor<0xi32>
    %r = stablehlo.constant dense_resource<big> : tensor<32xf32>
    %s = stablehlo.constant #shared
    %t = stablehlo.constant #shared
    %zero = stablehlo.constant dense<0.0> : tensor<f32> loc("zero")
    %0 = stablehlo.add %x, %w : !v loc(#a)
    %1 = stablehlo.add %0, %v : !v loc(#b)
    %2 = mhlo.multiply %1, %y : !v loc(callsite(#a at "inline"))
    %3 = stablehlo.add %2, %2 : !v // A comment.
    %4 = stablehlo.reduce(%3 init: %zero) applies stablehlo.add across dimensions = [0] : (!v, tensor<f32>) -> tensor<f32>
    %5 = stablehlo.reduce(%2 init: %zero) applies stablehlo.add across dimensions = [0] : (!v, tensor<f32>) -> tensor<f32>
    %6 = {mark}a\"}}"}} : (!v) -> !v
    %7 = {mark}b\"}}"}} : (!v) -> !v
    %shape = arith.constant dense<[1, 2]> : tensor<2xi32>
    %other = arith.constant dense<[2, 1]> : tensor<2xi32>
    %8 = "tfl.reshape"(%3, %shape) : (!v, tensor<2xi32>) -> tensor<1x2xf32>
    %9 = "tfl.reshape"(%2, %shape) : (!v, tensor<2xi32>) -> tensor<1x2xf32>
    %10:2 = "a.pair"(%3) : (!v) -> (!v, !v) loc(#b)
    %11, %12 = "a.pair"(%10#1) : (!v) -> (!v, !v) loc(#b)
    %13 = "a.region"(%12) ({{
    ^bb0(%i: !v):
      %j = stablehlo.add %i, %1 : !v
      %k = stablehlo.add %j, %11 : !v
      %l = stablehlo.add %k, %j : !v
      stablehlo.return %l : !v
    }}) : (!v) -> !v
    %14 = call @f(%3) : (!v) -> !v loc(#a)
    %15 = call @g(%14) : (!v) -> !v loc(#a)
    %16 = stablehlo.add %15, %13 : !v
    return %3 : !v
  }}
  func.func private @f(%x: !v) -> !v {{
    %w = stablehlo.constant dense<[5.0, 6.0]> : tensor<2xf32>
    %0 = stablehlo.add %x, %w : !v
    %1 = call @g(%0) : (!v) -> !v
    %2 = stablehlo.add %1, %w : !v
    return %0 : !v
  }}
  func.func private @g(%x: !v) -> !v {{
    %w = stablehlo.constant dense<[7.0, 8.0]> : tensor<2xf32>
    %0 = stablehlo.add %x, %w : !v
    return %0 : !v
  }}
}}
#b = loc("b"(#a))
{{-# dialect_resources: {{ builtin: {{ big: "0x04000000{floats}" }} }} #-}}
"#
    )
}

const ODDITIES: &[&str] = &[
    "",
    " ",
    "\n",
    "//",
    "\"",
    "%",
    "{",
    "}",
    "(",
    ")",
    "<",
    ">",
    ",",
    "=",
    "0",
    "e+",
    "é",
    "{-#",
    "loc(",
    "private ",
    "%new = ",
    "\"a.region\"() ({\n",
    "}) : () -> ()\n",
    "0000",
];

#[derive(Debug, Clone, Copy)]
enum Edit {
    /// Puts another token of its kind in the place of one.
    Token,
    /// Puts an oddity in the place of a few bytes.
    Bytes,
    RemoveLine,
    MoveLine,
    /// Copies a line to another place, where its result gets a name of its own.
    CopyLine,
    /// Puts some lines into a region.
    Wrap,
}

fn edits() -> impl Strategy<Value = Vec<(Edit, [Index; 3])>> {
    use Edit::*;
    let edit =
        prop::sample::select(&[Token, Token, Bytes, RemoveLine, MoveLine, CopyLine, Wrap][..]);
    prop::collection::vec((edit, any::<[Index; 3]>()), 1..8)
}

fn edited(text: &str, edit: Edit, [first, second, third]: [Index; 3]) -> String {
    let replaced = |start: usize, end: usize, new| [&text[..start], new, &text[end..]].concat();
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    let [from, to] = [first, second].map(|index| index.index(lines.len()));
    match edit {
        Edit::Token => {
            let tokens: Vec<Token<'_>> =
                tokenize(text, 0.into()).filter(|token| !token.kind.is_trivia()).collect();
            let old = first.get(&tokens);
            let alike: Vec<_> = tokens.iter().filter(|token| token.kind == old.kind).collect();
            return replaced(old.start.into(), old.range().end().into(), second.get(&alike).text);
        }
        Edit::Bytes => {
            let start = text.floor_char_boundary(first.index(text.len()));
            let end = text.floor_char_boundary(start + second.index(3));
            return replaced(start, end, *third.get(ODDITIES));
        }
        Edit::RemoveLine => _ = lines.remove(from),
        Edit::MoveLine => lines[from.min(to)..=from.max(to)].rotate_left(1),
        Edit::CopyLine => {
            let name = format!("  %copy{}_", third.index(3));
            lines.insert(to, lines[from].replacen("  %", &name, 1));
        }
        Edit::Wrap => {
            lines.insert((from + second.index(4)).min(lines.len()), "}) : () -> ()\n".to_owned());
            lines.insert(from, "\"a.region\"() ({\n".to_owned());
        }
    }
    lines.concat()
}

fn skeleton(text: &str) -> Arc<Skeleton> {
    Arc::new(Ingested::of_text(text).unwrap().skeleton)
}

fn catalog() -> Arc<Catalog> {
    let entry = |name: &str, size: usize, storage| CatalogEntry {
        name: name.into(),
        dtype: DType::F32,
        shape: [size][..].into(),
        storage,
    };
    Arc::new(Catalog::new(
        "weights".to_owned(),
        true,
        vec![entry("big", 32, 0), entry("bias", 2, 1)],
    ))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..ProptestConfig::default() })]

    #[test]
    fn any_edit_gives_the_module_that_reading_each_op_gives(edits in edits(), has_catalog: bool) {
        let catalog = has_catalog.then(catalog);
        let mut text = model();
        let mut earlier = Lowered::new(skeleton(&text), catalog.clone(), None);
        prop_assert_eq!(&earlier.module.errors, &[]);
        for (edit, indices) in edits {
            let new_text = edited(&text, edit, indices);
            let skeleton = skeleton(&new_text);
            let parse = reknit_syntax::parse(skeleton.text());
            let templates = Templates::none();
            let plain = Lowerer { catalog: catalog.as_deref(), templates, ..Lowerer::new(&skeleton) };
            let (plain, _) = plain.file(&parse);
            let cold = Lowered::new(skeleton.clone(), catalog.clone(), None);
            let warm = Lowered::new(skeleton.clone(), catalog.clone(), Some(&earlier));
            prop_assert!(*cold.module == plain, "templates changed the module of\n{new_text}");
            prop_assert!(warm.parse == parse, "another tree of\n{new_text}\nafter\n{text}");
            prop_assert!(*warm.module == plain, "another module of\n{new_text}\nafter\n{text}");
            if warm.is_reusable() {
                (text, earlier) = (new_text, warm);
            }
        }
    }
}

#[test]
fn an_edit_reads_only_its_own_ops_and_their_users() {
    let chain = |middle: &str| {
        let op = |at: usize| match at {
            50 => format!("{middle}\n"),
            _ => format!("%{at} = stablehlo.tanh %{} : tensor<f32>\n", at - 1),
        };
        let ops: String = (1..100).map(op).collect();
        skeleton(&format!("func.func @f(%0: tensor<f32>) {{\n{ops}return\n}}"))
    };
    let earlier = Lowered::new(chain("%50 = stablehlo.tanh %49 : tensor<f32>"), None, None);
    let longer =
        "%new = stablehlo.abs %49 : tensor<f32>\n%50 = stablehlo.add %new, %7 : tensor<f32>";
    let later = Lowered::new(chain(longer), None, Some(&earlier));
    assert_eq!(later.module.errors, []);
    // The user of the argument, the two new ops, and the user of those.
    assert_eq!(later.module.functions[0].ops.len() - later.notes.copied, 4);
}

#[test]
fn an_op_like_an_earlier_one_is_still_held_to_its_constant_operands() {
    let text = model().replace("(%2, %shape)", "(%2, %other)");
    let module = Lowered::new(skeleton(&text), None, None).module;
    let [error] = &module.errors[..] else { panic!("{:?}", module.errors) };
    assert!(error.message.starts_with("'tfl.reshape' op"), "{}", error.message);
}
