use std::{fmt::Write, io::Read};

use expect_test::{Expect, expect};

use crate::*;

/// Checks the tree's outline and the errors, and that the tree holds the whole text.
fn check(text: &str, expected: Expect) {
    let parse = parse(text);
    let root = parse.syntax(text);
    assert_eq!(root.to_string(), text);
    let mut outline = String::new();
    for node in root.descendants().skip(1) {
        let indent = "  ".repeat(node.ancestors().count() - 2);
        let name = node.children_with_tokens().filter_map(NodeOrToken::into_token);
        let name = name.filter(|token| !token.kind().is_trivia()).take(1);
        let name: String = name.map(|token| token.text().to_owned()).collect();
        writeln!(outline, "{indent}{:?} {name}", node.kind()).unwrap();
    }
    let skeleton = Skeleton::new(text.to_owned(), Vec::new());
    for error in parse.errors {
        let Position { line, column } = skeleton.position(error.range.start());
        writeln!(outline, "error {line}:{column}: {}", error.message).unwrap();
    }
    expected.assert_eq(&outline);
}

#[test]
fn finds_ops_and_regions_without_their_grammar() {
    check(
        r#"#l = loc("a.py":1:2 to :9)
module attributes {a.unit} {
  func.func @f(%x: tensor<f32> {a.b = 1}) { %0 = a.neg %x {unit} : tensor<f32> return }
  %1:2 = a.while(%i = %x,
     %j = %x) : i32, i32
    cond { a.return } do {
    ^bb0(%y: i32):
      "a.op"(%y) <{p = {q}}> ({ a.yield %y : i32 }, {}) : (i32) -> () loc(#l)
  }
  %2 = a.reduce(%x init: %x) applies a.add across dimensions = [1]
    : (i32) -> i32 // Comment.
}
{-# dialect_resources: { builtin: { w: "0x04000000" } } #-}"#,
        expect![[r#"
            Alias #l
            Op module
              Region {
                Op func.func
                  Region {
                    Op a.neg
                      Results %0
                    Op return
                Op a.while
                  Results %1
                  Region {
                    Op a.return
                  Region {
                    BlockLabel ^bb0
                    Op "a.op"
                      Region {
                        Op a.yield
                Op a.reduce
                  Results %2
            Metadata {-#
        "#]],
    );
}

#[test]
fn reports_each_error_and_recovers_on_the_next_line() {
    check(
        r#"func.func @f() {
  %0 = "a.op"(%x : (i32) -> i32
  %1 = a.op %0 : tensor<2xf32
  %2 = a.op {name = "open} : i32
  ) stray
  %3 = a.op [1, 2) § : i32
  return
"#,
        expect![[r#"
            Op func.func
              Region {
                Op "a.op"
                  Results %0
                Op a.op
                  Results %1
                Op a.op
                  Results %2
                Skipped )
                Op a.op
                  Results %3
                Op return
            error 2:14: this `(` is never closed
            error 3:18: this `tensor<` is never closed
            error 4:21: this string is never closed
            error 5:3: expected an op, found `)`
            error 6:18: unexpected `)`
            error 6:20: unexpected character `§`
        "#]],
    );
}

#[test]
fn deep_nesting_is_one_error() {
    for opening in ["a.op {\n", "(", "a.op ({"] {
        let errors = parse(&format!("a.op {}", opening.repeat(100_000))).errors;
        assert_eq!(errors.len(), 1);
        assert!(errors[0].message.contains("nest more than"));
    }
}

#[test]
fn lexing_in_parts_gives_the_same_tokens() {
    let lines = "%0 = a.op dense<[1,\n 2 // \"\n]> // b<\n\n\"é\" loc(\n\"c\") d<\n";
    let text = lines.repeat(5);
    let whole = tokens::Tokens::in_parts(&text, 1);
    for parts in 2..text.len() + 2 {
        assert_eq!(tokens::Tokens::in_parts(&text, parts), whole, "{parts} parts");
    }
}

/// Hands out a few bytes at a time, so that every boundary falls between two reads.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.1.min(buffer.len());
        self.0.read(&mut buffer[..count])
    }
}

#[test]
fn ingest_lifts_tensor_data_only_whatever_the_reads() {
    let hex = "0aFF".repeat(100);
    let text =
        format!("é dense<\"0x{hex}\"> x = \"0x{hex}\" dense<\"0x00\">\n{{-# a: \"0x{hex}01\" #-}}");
    for step in [1, 2, 3, 7, 1000] {
        let file = ingest(Trickle(text.as_bytes(), step), |_| None).unwrap();
        let skeleton =
            format!("é dense<\"0x\"> x = \"0x{hex}\" dense<\"0x00\">\n{{-# a: \"0x\" #-}}");
        assert_eq!(file.skeleton.text(), skeleton);
        assert_eq!(file.payloads[0].bytes, [0x0a, 0xff].repeat(100));
        assert_eq!(file.payloads[1].bytes.len(), 201);
    }
}

#[test]
fn ingest_gives_the_same_in_any_number_of_parts_and_whatever_it_knows() {
    // Weights that start alike: one equal to the first, one longer, one shorter, one that differs late.
    let (short, long) = ("0aFF".repeat(100), "0aFF".repeat(200_000));
    let weights =
        [&long, &long, &(long.clone() + "01"), &short, &(long[4..].to_owned() + "0000"), &short];
    let lines: String = weights.iter().map(|it| format!("é dense<\"0x{it}\">\r\n")).collect();
    let text = format!("\u{feff}{lines}dense<\"0x{long}");
    let whole = ingest(text.as_bytes(), |_| None).unwrap();
    let hex = |file: &crate::Ingested| -> Vec<_> {
        file.payloads.iter().map(|it| (it.digest, const_hex::encode(&it.bytes))).collect()
    };
    let written = weights.into_iter().chain([&long]).map(|it| it.to_lowercase());
    assert!(hex(&whole).into_iter().map(|it| it.1).eq(written));
    for (parts, known) in [(1, 0), (2, 2), (3, 3), (7, 4), (40, 9)] {
        let known = |_| whole.payloads.get(known).cloned();
        let file =
            crate::ingest_in_parts(&text.as_bytes(), text.len() as u64, parts, known).unwrap();
        assert_eq!(file.skeleton, whole.skeleton);
        assert!(hex(&file) == hex(&whole));
    }
}

#[test]
fn places_count_the_digits_that_were_lifted() {
    let text = format!("\n  dense<\"0x{}Zz\"> tail", "00".repeat(1_000_000));
    let skeleton = ingest(text.as_bytes(), |_| None).unwrap().skeleton;
    let bad = TextRange::at((skeleton.text().find('Z').unwrap() as u32).into(), 1.into());
    assert_eq!(skeleton.position(bad.start()), Position { line: 2, column: 2_000_012 });
    let excerpt = skeleton.excerpt(bad);
    assert_eq!(excerpt.text, "  dense<\"0x…Zz\"> tail");
    assert_eq!(&excerpt.text[excerpt.highlight], "Z");
}

#[test]
fn an_excerpt_of_a_long_line_is_short() {
    let skeleton = Skeleton::new("é, ".repeat(1_000_000), Vec::new());
    let excerpt = skeleton.excerpt(TextRange::new(4000.into(), 3_000_000.into()));
    assert!(excerpt.text.len() < 200);
    assert!(excerpt.text.starts_with('…') && excerpt.text.ends_with('…'));
}
