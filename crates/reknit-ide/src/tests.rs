//! In a fixture, `$0` is the cursor.

use expect_test::{Expect, expect};

use super::*;

pub(crate) const MODEL: &str = r#"!t = tensor<1x2xf32>
#here = loc("net.py":7:1)
func.func @main(%x: !t) -> (!t, !t) {
  %w = stablehlo.constant dense<[[1.0, 0.0], [-3.0, 6.0]]> : tensor<2x2xf32>
  %b = stablehlo.constant dense<[[0.5, 1.5]]> : !t
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (!t, tensor<2x2xf32>) -> !t
  %1 = stablehlo.add %0, %b : !t loc(callsite("lib.py":1:1 at #here))
  %2 = call @relu(%1) : (!t) -> !t
  return %2, %1 : !t, !t
}
func.func private @relu(%x: !t) -> !t {
  %zero = stablehlo.constant dense<0.0> : !t
  %0 = stablehlo.maximum %x, %zero : !t
  return %0 : !t
}
"#;

pub(crate) const LOOP: &str = r#"!i = tensor<i32>
func.func @main(%n: !i) -> !i {
  %r:2 = stablehlo.while(%a = %n, %b = %n) : !i, !i cond {
    %0 = stablehlo.compare LT, %a, %b : (!i, !i) -> tensor<i1>
    stablehlo.return %0 : tensor<i1>
  } do {
    %0 = stablehlo.add %a, %n : !i
    stablehlo.return %0, %b : !i, !i
  }
  return %r#1 : !i
}
"#;

fn open(fixture: &str) -> (Document, TextSize) {
    let mut document = Document::new(Settings::default());
    document.edit(None, Encoding::Utf8, &fixture.replace("$0", "")).unwrap();
    (document, TextSize::new(fixture.find("$0").unwrap_or(0) as u32))
}

/// Opens `text` with its first `marked`, in which the cursor is.
fn at(text: &str, marked: &str) -> (Document, TextSize) {
    assert!(text.contains(&marked.replace("$0", "")));
    open(&text.replacen(&marked.replace("$0", ""), marked, 1))
}

fn line(document: &Document, offset: TextSize) -> u32 {
    document.compiler().skeleton().point(offset, Encoding::Utf8).line + 1
}

fn check_hover((document, cursor): (Document, TextSize), expected: Expect) {
    expected.assert_eq(&document.hover(cursor, &()).unwrap().unwrap().1);
}

fn referring_lines((document, cursor): (Document, TextSize)) -> Vec<u32> {
    document.references(cursor).iter().map(|(range, _)| line(&document, range.start())).collect()
}

fn completions(fixture: &str) -> Vec<String> {
    let (document, cursor) = open(fixture);
    document.completions(cursor).1.into_iter().map(|it| it.text).collect()
}

fn check_notes(text: &str, verbosity: Verbosity, expected: Expect) {
    let (document, _) = open(text);
    let locate = |file: &str| (file == "net.py").then(|| file.into());
    let Notes { in_model, in_program } = document.notes(verbosity, &locate, &()).unwrap();
    fn shown<P>(place: String, Note { level, rule, message, .. }: &Note<P>) -> String {
        format!("{place} {level:?} {}: {message}\n", rule.as_deref().unwrap_or("-"))
    }
    let errors = document.errors();
    let in_model = errors.iter().chain(&in_model);
    let in_model = in_model.map(|it| shown(line(&document, it.place.start()).to_string(), it));
    let in_program =
        in_program.iter().map(|it| shown(format!("net.py:{}", it.place.frame.line), it));
    expected.assert_eq(&in_model.chain(in_program).collect::<String>());
}

#[test]
fn hover_tells_what_an_op_became() {
    check_hover(
        at(MODEL, "stablehlo.a$0dd"),
        expect![[r#"
        `stablehlo.add(lhs, rhs)`

        `a + b`.

        **Became** tfl.fully_connected: `tensor<1x2xf32>`

        **By the rules** `legalize-binary`, `fuse-bias`

        **From**
        - `lib.py:1`
        - `net.py:7`"#]],
    );
    check_hover(
        at(MODEL, "$0call @relu"),
        expect![[r#"
        `func.call`

        Calls a function.

        **Became** tfl.relu: `tensor<1x2xf32>`

        **By the rules** `inline-call`, `legalize-constant`, `legalize-binary`, `sink-broadcast`, `recognize-relu`

        **Nearly fired** `fuse-activation`: the result of \`tfl.fully\_connected\` is also used elsewhere"#]],
    );
}

#[test]
fn hover_describes_weights() {
    check_hover(
        at(MODEL, "%x, %$0w"),
        expect![[r#"
        `%w: tensor<2x2xf32>`

        4 values, 16 bytes: from -3 to 6, mean 1, standard deviation 3.24, 25.0% zeros."#]],
    );
    check_hover(
        open(
            r#"!q = tensor<2x!quant.uniform<i8:f32, 0.5:-8>>
func.func @main() -> !q {
  %$0w = "tfl.pseudo_qconst"() <{qtype = !q, value = dense<[2, 4]> : tensor<2xi8>}> : () -> !q
  return %w : !q
}"#,
        ),
        expect![[r#"
            `%w: tensor<2x!quant.uniform<i8:f32, 5.000000e-01:-8>>`

            2 values, 2 bytes: from 2 to 4, mean 3, standard deviation 1.

            Quantized to i8: scale 0.5 and zero point -8, which covers -60 to 67.5."#]],
    );
}

#[test]
fn hover_gives_types_in_loops_and_in_broken_functions() {
    check_hover(at(LOOP, "return %r$0#1"), expect!["`%r#1: tensor<i32>`"]);
    check_hover(at(LOOP, "add %$0a"), expect!["`%a: !i`"]);
    check_hover(at(&LOOP.replace("%r#1", "%oops"), "return %$00 :"), expect!["`%0: tensor<i1>`"]);
}

#[test]
fn hover_tells_aliases_and_costs() {
    let text = r#"!v = tensor<!tf_type.resource<tensor<8xf32>>>
func.func @main(%a: !v, %b: !v) {
  %0 = "tf.Identity"(%a) : (!v) -> !v
  %1 = "tf.ReadVariableOp"(%0) : (!v) -> tensor<8xf32>
  %2 = "tf.Mul"(%1, %1) : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
  %3 = "tf.WhileRegion"(%0) ({
  ^bb0(%c: !v):
    %4 = "tf.Unheard"() : () -> tensor<i1>
    "tf.Yield"(%4) : (tensor<i1>) -> ()
  }, {
  ^bb0(%d: !v):
    "tf.Yield"(%d) : (!v) -> ()
  }) {is_stateless = false} : (!v) -> !v
  tf_device.replicate([%1, %2] as %e: tensor<8xf32>) {n = 2 : i32} {
    "tf.Unheard"(%e) : (tensor<8xf32>) -> ()
    tf_device.return
  }
  return
}"#;
    let hover = |marked| {
        let (document, cursor) = at(text, marked);
        document.hover(cursor, &()).unwrap().unwrap().1
    };
    assert!(hover("%$0a:").contains("`tf.Identity` on line 3"), "{}", hover("%$0a:"));
    assert!(hover("%$00 =").contains("the function's argument 0"));
    assert!(hover("(%$0d)").contains("the function's argument 0"));
    assert_eq!(hover("(%$0e)"), "`%e: tensor<8xf32>`");
    assert!(hover("%$0b:").contains("no other handle"));
    assert!(hover("tf.M$0ul").contains("17 in TensorFlow's runtime"));
}

#[test]
fn hover_keeps_names_as_text() {
    let text = MODEL.replace("lib.py", "``[x](http://a)<b>\\n# h");
    let (document, cursor) = at(&text, "stablehlo.a$0dd");
    let (_, hover) = document.hover(cursor, &()).unwrap().unwrap();
    assert!(hover.contains("- ``` ``[x](http://a)<b> # h:1 ```\n"), "{hover}");
    assert_eq!(markdown::plain("`a` <b> [c](d)"), r"\`a\` \<b\> \[c\](d)");
}

#[test]
fn names_keep_to_their_scopes() {
    assert_eq!(referring_lines(at(MODEL, "(%$0x")), [3, 6]);
    assert_eq!(referring_lines(at(MODEL, "@re$0lu")), [8, 11]);
    assert_eq!(referring_lines(at(MODEL, "at #he$0re")), [2, 7]);
    assert_eq!(referring_lines(at(LOOP, "%$00 = stablehlo.add")), [7, 8]);
    assert_eq!(referring_lines(at(LOOP, "(%$0a")), [3, 4, 7]);
    assert_eq!(referring_lines(at(LOOP, "%$0r#1")), [3, 10]);
    let generic = r#""func.func"() <{sym_name = "$0f", function_type = (i32) -> ()}> ({
        ^bb0(%a: i32):
          "func.call"(%a) <{callee = @f}> : (i32) -> ()
        }) : () -> ()"#;
    assert_eq!(referring_lines(open(generic)), [1, 3]);
    assert_eq!(referring_lines(at(&generic.replace("$0", ""), "(%$0a)")), [2, 3]);
}

#[test]
fn an_op_is_defined_by_the_program() {
    let (document, cursor) = at(MODEL, "stablehlo.a$0dd");
    let Some(Destination::Program(frames)) = document.definition(cursor) else { panic!() };
    assert_eq!(frames.iter().map(|it| it.line).collect::<Vec<_>>(), [1, 7]);
}

#[test]
fn rename_keeps_result_numbers_and_refuses_clashes() {
    let (document, cursor) = at(LOOP, "%$0r:2");
    let (ranges, name) = document.rename(cursor, "%last").unwrap();
    let mut text = LOOP.to_owned();
    ranges.into_iter().rev().for_each(|it| text.replace_range(Range::<usize>::from(it), name));
    assert_eq!(text, LOOP.replace("%r", "%last"));
    assert_eq!(document.rename(cursor, "n"), Err("`%n` is already defined".to_owned()));
    assert_eq!(document.rename(cursor, "a b"), Err("`%a b` is not a valid name".to_owned()));
}

#[test]
fn completes_ops_attributes_and_values() {
    let within =
        |line: &str| completions(&MODEL.replace("  return %2", &format!("{line}\n  return %2")));
    assert!(within("%3 = stablehlo.ta$0").contains(&"stablehlo.tanh".to_owned()));
    assert!(within("%3 = \"tfl.$0").contains(&"tfl.conv_2d".to_owned()));
    assert_eq!(within("%3 = stablehlo.tanh %$0"), ["%2", "%1", "%0", "%b", "%w", "%x"]);
    assert_eq!(within("%3 = call @r$0"), ["@relu"]);
    assert_eq!(within("%3 = stablehlo.tanh %2 : $0"), [""; 0]);
    for dictionary in ["{$0}", "<{be$0}>", "{\n  b$0}", "<{$0"] {
        assert_eq!(
            within(&format!("%3 = \"tfl.softmax\"(%2) {dictionary}")),
            ["beta"],
            "{dictionary}"
        );
    }
    assert_eq!(within("%3 = \"tfl.softmax\"(%2) {beta = 1.0 : f32, $0}"), [""; 0]);
}

#[test]
fn outlines_and_highlights() {
    let (document, _) = open(MODEL);
    let names: Vec<_> = document.functions().into_iter().map(|it| it.name).collect();
    assert_eq!(names, ["main", "relu"]);
    let lines = |it: &TextRange| [it.start(), it.end()].map(|at| line(&document, at));
    assert_eq!(
        document.folds().iter().map(lines).collect::<Vec<_>>(),
        [[1, 2], [3, 10], [4, 5], [11, 15]]
    );
    let (document, cursor) = at(MODEL, "$0%0 = stablehlo.dot");
    let highlights = document.highlights(TextRange::at(cursor, 60.into())).into_iter();
    let shown: Vec<_> =
        highlights.map(|(range, role)| format!("{}:{role:?}", &MODEL[range])).collect();
    expect!["%0:Value stablehlo.dot_general:Op %x:Argument %w:Value contracting_dims:Key 1:Number x:Keyword"].assert_eq(&shown.join(" "));
}

#[test]
fn hints_tell_what_ops_became() {
    let (document, _) = open(MODEL);
    let hints = document.hints(TextRange::up_to(TextSize::of(MODEL)), &()).unwrap().into_iter();
    expect![[r#"
        6 → fully_connected
        7 → fully_connected
        8 → relu
        13 → relu
    "#]]
    .assert_eq(
        &hints.map(|(at, it)| format!("{} {it}\n", line(&document, at))).collect::<String>(),
    );
}

#[test]
fn remarks_stand_in_the_model_and_on_the_users_own_lines() {
    check_notes(
        MODEL,
        Verbosity::default(),
        expect![[r#"
        13 Blocked fuse-activation: not applied: the result of `tfl.fully_connected` is also used elsewhere
        7 Fired fuse-bias: fused into tfl.fully_connected
        net.py:7 Fired fuse-bias: fused into tfl.fully_connected
    "#]],
    );
    check_notes(
        MODEL,
        Verbosity { remarks: Remarks::Blocked, repeats: 1 },
        expect![[r#"
        13 Blocked fuse-activation: not applied: the result of `tfl.fully_connected` is also used elsewhere
    "#]],
    );
    check_notes(MODEL, Verbosity { remarks: Remarks::None, repeats: 1 }, expect![[""]]);
}

#[test]
fn a_broken_function_leaves_the_remarks_of_the_others() {
    let text = MODEL.replace("maximum %x", "maximum %y")
        + "func.func @other() {\n  %0 = \"my.op\"() : () -> !t\n  return\n}\n";
    check_notes(
        &text,
        Verbosity::default(),
        expect![[r#"
        13 Error -: `%y` is not defined
        17 Error -: cannot convert `my.op`: reknit does not know this op
        7 Fired fuse-bias: fused into tfl.fully_connected
        net.py:7 Fired fuse-bias: fused into tfl.fully_connected
    "#]],
    );
}

#[test]
fn repeats_are_grouped() {
    let pair = |n: usize| {
        format!(
            "%a{n} = stablehlo.add %{n}, %0 : !t\n%{} = stablehlo.maximum %a{n}, %zero : !t loc(\"net.py\":3:1)\n",
            n + 1
        )
    };
    let text = format!(
        "!t = tensor<2xf32>\nfunc.func @main(%0: !t) -> !t {{\n%zero = stablehlo.constant dense<0.0> : !t\n{}return %5 : !t\n}}",
        (0..5).map(pair).collect::<String>()
    );
    check_notes(
        &text,
        Verbosity { repeats: 2, ..Verbosity::default() },
        expect![[r#"
        5 Fired fuse-activation: fused into tfl.add with RELU
        7 Fired fuse-activation: fused into tfl.add with RELU (and likewise at 3 more places)
        net.py:3 Fired fuse-activation: 5× fused into tfl.add with RELU
    "#]],
    );
}

/// Each start of a file is what a user has while typing it.
#[test]
fn nothing_panics_on_half_a_file() {
    for text in [MODEL, LOOP] {
        for end in (0..text.len()).step_by(3) {
            let (document, _) = open(&text[..end]);
            let all = TextRange::up_to(TextSize::new(end as u32));
            assert!(
                document
                    .folds()
                    .iter()
                    .chain(document.highlights(all).iter().map(|it| &it.0))
                    .all(|it| all.contains_range(*it))
            );
            for cursor in [end, end / 2].map(|it| TextSize::new(it as u32)) {
                _ = (
                    document.hover(cursor, &()),
                    document.definition(cursor),
                    document.functions(),
                );
                _ = (document.rename(cursor, "a"), document.completions(cursor));
            }
        }
    }
}
