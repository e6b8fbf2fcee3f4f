use std::fmt::Write;

use expect_test::{Expect, expect};
use reknit_syntax::Skeleton;
use reknit_tensor::Tensor;

use crate::*;

fn module(text: &str) -> (Skeleton, Module) {
    let skeleton = reknit_syntax::ingest(text.as_bytes(), |_| None).unwrap().skeleton;
    let module = lower(&skeleton, &reknit_syntax::parse(skeleton.text()));
    (skeleton, module)
}

impl Resolver for Module {
    fn printing(&self) -> Printing {
        Printing { spelling: self.spelling, ..Printing::default() }
    }

    fn name(&self, symbol: &Symbol) -> SmolStr {
        self.function(symbol).unwrap().header.name.clone()
    }

    fn value(&self, constant: &Constant) -> Option<Tensor> {
        let Source::Slot(slot) = constant.source() else { return constant.literal().cloned() };
        match &self.function(&slot.owner)?.slots[slot.index as usize] {
            SlotData::Inline(tensor) => Some(tensor.clone()),
            _ => None,
        }
    }
}

fn reprint(text: &str) -> String {
    let (_, module) = module(text);
    assert_eq!(module.errors, []);
    let functions = module.functions.iter().map(|it| (&it.header, it.body.as_deref()));
    print_module(module.name.as_deref(), &module.attrs, functions, &module)
}

/// Checks the printed text, and that it prints as itself.
fn check(text: &str, expected: Expect) {
    let printed = reprint(text);
    expected.assert_eq(&printed);
    assert_eq!(reprint(&printed), printed);
}

fn check_errors(text: &str, expected: Expect) {
    let (skeleton, module) = module(text);
    let mut errors = String::new();
    for error in module.errors {
        let at = skeleton.position(error.range.start());
        writeln!(errors, "{}:{}: {}", at.line, at.column, error.message).unwrap();
    }
    expected.assert_eq(&errors);
}

#[test]
fn reads_custom_forms() {
    check(
        r#"!m = tensor<2x3xf32>
!s = tensor<f32>
module @net attributes {a.unit, "odd key" = "\22\n"} {
  func.func @main(%x: !m {a.b = [1, 2 : i32]} loc("x"), %i: tensor<1x4x4x1xf32>) -> !m {
    %zero = stablehlo.constant dense<0.0> : !s
    %t = stablehlo.transpose %x, dims = [1, 0] : (!m) -> tensor<3x2xf32>
    %d = stablehlo.dot_general %x, %t, contracting_dims = [1] x [0], precision = [DEFAULT, HIGH] : (!m, tensor<3x2xf32>) -> tensor<2x2xf32>
    %c = stablehlo.compare  LT, %x, %x,  FLOAT : (!m, !m) -> tensor<2x3xi1>
    %s = stablehlo.select %c, %x, %x : tensor<2x3xi1>, !m
    %l = stablehlo.slice %x [0:1, 0:3:2] : (!m) -> tensor<1x2xf32>
    %p = stablehlo.pad %l, %zero, low = [1, 0], high = [0, 0], interior = [0, 1] : (tensor<1x2xf32>, !s) -> !m
    %r = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0, 1] : (!m, !s) -> !s
    %k = stablehlo.convolution(%i, %i) dim_numbers = [b, 0, 1, f]x[o, 0, 1, i]->[b, f, 0, 1], window = {stride = [2, 2], pad = [[1, 1], [0, 0]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x4x4x1xf32>, tensor<1x4x4x1xf32>) -> tensor<1x1x2x1xf32>
    %v, %n = chlo.top_k(%x, k = 1) : !m -> (tensor<2x1xf32>, tensor<2x1xi32>)
    %e = chlo.erf %x : !m -> !m
    %u = stablehlo.popcnt %e : !m
    %w = stablehlo.while(%a = %x) : !m cond {
      %true = stablehlo.constant dense<true> : tensor<i1>
      stablehlo.return %true : tensor<i1>
    } do {
      %b = func.call @helper(%a) : (!m) -> !m
      stablehlo.return %b : !m
    }
    %o:2 = stablehlo.optimization_barrier %w, %r : !m, !s
    return %o#0 : !m loc(callsite("f"("a.py":1:2 to 3:4) at fused<"why">[unknown, #later]))
  }
  "func.func"() <{function_type = (!m) -> !m, sym_name = "helper", sym_visibility = "private"}> ({
  ^bb0(%a: !m):
    %0 = tfl.add %a, %a {fused_activation_function = "RELU"} : !m
    %1 = "other.op"(%0) <{inherent = #other.thing<a = [1], b = 2>}> {extra} : (!m) -> !m
    "func.return"(%1) : (!m) -> ()
  }) : () -> ()
}
#later = loc("b.py":7:0)"#,
        expect![[r#"
            module @net attributes {a.unit, "odd key" = "\22\0A"} {
              func.func @main(%arg0: tensor<2x3xf32> {a.b = [1, 2 : i32]}, %arg1: tensor<1x4x4x1xf32>) -> tensor<2x3xf32> {
                %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
                %0 = stablehlo.transpose %arg0, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
                %1 = stablehlo.dot_general %arg0, %0, contracting_dims = [1] x [0], precision = [DEFAULT, HIGH] : (tensor<2x3xf32>, tensor<3x2xf32>) -> tensor<2x2xf32>
                %2 = stablehlo.compare LT, %arg0, %arg0, FLOAT : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xi1>
                %3 = stablehlo.select %2, %arg0, %arg0 : tensor<2x3xi1>, tensor<2x3xf32>
                %4 = stablehlo.slice %arg0 [0:1, 0:3:2] : (tensor<2x3xf32>) -> tensor<1x2xf32>
                %5 = stablehlo.pad %4, %cst, low = [1, 0], high = [0, 0], interior = [0, 1] : (tensor<1x2xf32>, tensor<f32>) -> tensor<2x3xf32>
                %6 = stablehlo.reduce(%arg0 init: %cst) applies stablehlo.add across dimensions = [0, 1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<f32>
                %7 = stablehlo.convolution(%arg1, %arg1) dim_numbers = [b, 0, 1, f]x[o, 0, 1, i]->[b, f, 0, 1], window = {stride = [2, 2], pad = [[1, 1], [0, 0]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x4x4x1xf32>, tensor<1x4x4x1xf32>) -> tensor<1x1x2x1xf32>
                %8:2 = chlo.top_k(%arg0, k = 1) : tensor<2x3xf32> -> (tensor<2x1xf32>, tensor<2x1xi32>)
                %9 = chlo.erf %arg0 : tensor<2x3xf32> -> tensor<2x3xf32>
                %10 = stablehlo.popcnt %9 : tensor<2x3xf32>
                %11 = stablehlo.while(%iterArg = %arg0) : tensor<2x3xf32>
                cond {
                  %c = stablehlo.constant dense<true> : tensor<i1>
                  stablehlo.return %c : tensor<i1>
                } do {
                  %13 = func.call @helper(%iterArg) : (tensor<2x3xf32>) -> tensor<2x3xf32>
                  stablehlo.return %13 : tensor<2x3xf32>
                }
                %12:2 = stablehlo.optimization_barrier %11, %6 : tensor<2x3xf32>, tensor<f32>
                return %12#0 : tensor<2x3xf32>
              }
              func.func private @helper(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
                %0 = tfl.add %arg0, %arg0 {fused_activation_function = "RELU"} : tensor<2x3xf32>
                %1 = "other.op"(%0) <{inherent = #other.thing<a = [1], b = 2>}> {extra} : (tensor<2x3xf32>) -> tensor<2x3xf32>
                return %1 : tensor<2x3xf32>
              }
            }
        "#]],
    );
}

#[test]
fn reads_the_rarer_forms() {
    check(
        r#"!m = tensor<2x3xf32>
!s = tensor<f32>
!i = tensor<i32>
!c = tensor<2x3xcomplex<f32>>
func.func @main(%x: !m, %z: !s, %n: !i, %shape: tensor<2xi32>) {
  %0 = stablehlo.complex %x, %x : !c
  %1 = stablehlo.fft %0, type = IFFT, length = [3] : (!c) -> !c
  %2 = stablehlo.real %1 : (!c) -> !m
  %3 = stablehlo.reduce_precision %2, format = e5m10 : !m
  %4 = stablehlo.tuple %3, %z : tuple<tensor<2x3xf32>, tensor<f32>>
  %5 = stablehlo.get_tuple_element %4[1] : (tuple<tensor<2x3xf32>, tensor<f32>>) -> !s
  %6 = stablehlo.broadcast %5, sizes = [3] : (!s) -> tensor<3xf32>
  %7 = stablehlo.dot %x, %6, precision = [DEFAULT, HIGH] : (!m, tensor<3xf32>) -> tensor<2xf32>
  %8 = stablehlo.rng %z, %z, %shape, distribution = NORMAL : (!s, !s, tensor<2xi32>) -> !m
  %9:2 = stablehlo.reduce(%x init: %z), (%8 init: %z) across dimensions = [0, 1] : (!m, !m, !s, !s) -> (!s, !s)
   reducer(%a: !s, %b: !s) (%c: !s, %d: !s) {
    stablehlo.return %b, %c : !s, !s
  }
  %10 = stablehlo.dynamic_broadcast_in_dim %z, %shape, dims = [] : (!s, tensor<2xi32>) -> tensor<?x3xf32>
  %11 = stablehlo.get_dimension_size %10, dim = 0 : (tensor<?x3xf32>) -> !i
  %12 = stablehlo.constant() <{value = dense<1> : tensor<2xi8>}> : () -> tensor<2x!quant.uniform<i8:f32, 0.5>>
  %13 = stablehlo.slice %x [0:1, 0:3:2] : (!m) -> tensor<1x2xf32>
  %14 = stablehlo.compare LT, %n, %11, SIGNED : (!i, !i) -> tensor<i1>
  %15 = stablehlo.while(%k = %n) : !i cond { stablehlo.return %14 : tensor<i1> } do { stablehlo.return %k : !i }
  %16 = chlo.broadcast_add %x, %6 {broadcast_dimensions = array<i64: 1>} : (!m, tensor<3xf32>) -> !m
  return
}
"#,
        expect![[r#"
            module {
              func.func @main(%arg0: tensor<2x3xf32>, %arg1: tensor<f32>, %arg2: tensor<i32>, %arg3: tensor<2xi32>) {
                %0 = stablehlo.complex %arg0, %arg0 : tensor<2x3xcomplex<f32>>
                %1 = stablehlo.fft %0, type = IFFT, length = [3] : (tensor<2x3xcomplex<f32>>) -> tensor<2x3xcomplex<f32>>
                %2 = stablehlo.real %1 : (tensor<2x3xcomplex<f32>>) -> tensor<2x3xf32>
                %3 = stablehlo.reduce_precision %2, format = e5m10 : tensor<2x3xf32>
                %4 = stablehlo.tuple %3, %arg1 : tuple<tensor<2x3xf32>, tensor<f32>>
                %5 = stablehlo.get_tuple_element %4[1] : (tuple<tensor<2x3xf32>, tensor<f32>>) -> tensor<f32>
                %6 = stablehlo.broadcast %5, sizes = [3] : (tensor<f32>) -> tensor<3xf32>
                %7 = stablehlo.dot %arg0, %6, precision = [DEFAULT, HIGH] : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>
                %8 = stablehlo.rng %arg1, %arg1, %arg3, distribution = NORMAL : (tensor<f32>, tensor<f32>, tensor<2xi32>) -> tensor<2x3xf32>
                %9:2 = stablehlo.reduce(%arg0 init: %arg1), (%8 init: %arg1) across dimensions = [0, 1] : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
                 reducer(%arg4: tensor<f32>, %arg6: tensor<f32>) (%arg5: tensor<f32>, %arg7: tensor<f32>)  {
                  stablehlo.return %arg6, %arg5 : tensor<f32>, tensor<f32>
                }
                %10 = stablehlo.dynamic_broadcast_in_dim %arg1, %arg3, dims = [] : (tensor<f32>, tensor<2xi32>) -> tensor<?x3xf32>
                %11 = stablehlo.get_dimension_size %10, dim = 0 : (tensor<?x3xf32>) -> tensor<i32>
                %cst = stablehlo.constant() <{value = dense<1> : tensor<2xi8>}> : () -> tensor<2x!quant.uniform<i8:f32, 5.000000e-01>>
                %12 = stablehlo.slice %arg0 [0:1, 0:3:2] : (tensor<2x3xf32>) -> tensor<1x2xf32>
                %13 = stablehlo.compare LT, %arg2, %11, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
                %14 = stablehlo.while(%iterArg = %arg2) : tensor<i32>
                cond {
                  stablehlo.return %13 : tensor<i1>
                } do {
                  stablehlo.return %iterArg : tensor<i32>
                }
                %15 = chlo.broadcast_add %arg0, %6 {broadcast_dimensions = array<i64: 1>} : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
                return
              }
            }
        "#]],
    );
}

#[test]
fn mhlo_is_stablehlo_in_another_spelling() {
    let text = r#"!m = tensor<2x2xf32>
func.func @main(%x: !m) -> !m {
  %c = mhlo.constant dense<[1, 0]> : tensor<2xi64>
  %t = "mhlo.transpose"(%x) {permutation = dense<[1, 0]> : tensor<2xi64>} : (!m) -> !m
  %d = "mhlo.dot_general"(%t, %x) {dot_dimension_numbers = #mhlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0],>, precision_config = [#mhlo<precision HIGH>]} : (!m, !m) -> !m
  %l = mhlo.compare LT, %d, %x : (!m, !m) -> tensor<2x2xi1>
  return %d : !m
}"#;
    check(
        text,
        expect![[r#"
        module {
          func.func @main(%arg0: tensor<2x2xf32>) -> tensor<2x2xf32> {
            %0 = mhlo.constant dense<[1, 0]> : tensor<2xi64>
            %1 = "mhlo.transpose"(%arg0) <{permutation = dense<[1, 0]> : tensor<2xi64>}> : (tensor<2x2xf32>) -> tensor<2x2xf32>
            %2 = "mhlo.dot_general"(%1, %arg0) <{dot_dimension_numbers = #mhlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>, precision_config = [#mhlo<precision HIGH>]}> : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
            %3 = mhlo.compare LT, %2, %arg0 : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xi1>
            return %2 : tensor<2x2xf32>
          }
        }
    "#]],
    );
    let stable = text
        .replace("mhlo", "stablehlo")
        .replace("= dense<[1, 0]> : tensor<2xi64>", "= array<i64: 1, 0>");
    assert_eq!(module(text).1.functions[0].body, module(&stable).1.functions[0].body);
}

#[test]
fn constants_and_quantized_types_print_exactly() {
    check(
        r#"func.func @f(%q: tensor<2x?x!quant.uniform<i8<-127:127>:f32:0, {0.1, 2.0:-3}>>, %u: tensor<*x!quant.uniform<u8:f32, 0.5:128>>) {
  %a = arith.constant dense<[1.0, 0.982013761, 9.99999997E-7, -3.40282347E+38, 0xFF800000, 16777216.0, -0.0, 1234.5678]> : tensor<8xf32>
  %b = arith.constant dense<[[true], [false]]> : tensor<2x1xi1>
  %c = arith.constant dense<"0x0100020003000400"> : tensor<2x2xi16>
  %d = arith.constant dense_resource<"a name"> : tensor<2xbf16>
  %e = arith.constant dense<[7, 7]> : tensor<2xui8>
  %f = arith.constant dense<> : tensor<0x3xf32>
  %g = arith.constant dense<(1.0, 2.0)> : tensor<complex<f32>>
  return
}
{-# dialect_resources: { builtin: { "a name": "0x02000000803F00C0" } } #-}"#,
        expect![[r#"
            module {
              func.func @f(%arg0: tensor<2x?x!quant.uniform<i8<-127:127>:f32:0, {1.000000e-01,2.000000e+00:-3}>>, %arg1: tensor<*x!quant.uniform<u8:f32, 5.000000e-01:128>>) {
                %cst = arith.constant dense<[1.000000e+00, 0.982013761, 9.99999997E-7, -3.40282347E+38, 0xFF800000, 0x4B800000, -0.000000e+00, 1234.56775]> : tensor<8xf32>
                %cst_0 = arith.constant dense<[[true], [false]]> : tensor<2x1xi1>
                %cst_1 = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi16>
                %cst_2 = arith.constant dense<[1.000000e+00, -2.000000e+00]> : tensor<2xbf16>
                %cst_3 = arith.constant dense<7> : tensor<2xui8>
                %cst_4 = arith.constant dense<> : tensor<0x3xf32>
                %cst_5 = arith.constant dense<(1.000000e+00,2.000000e+00)> : tensor<complex<f32>>
                return
              }
            }
        "#]],
    );
}

#[test]
fn a_signalling_nan_keeps_its_bits() {
    for constant in
        ["dense<0xFF800001> : tensor<2xf32>", "dense<[0x7C01, 1.000000e+00]> : tensor<2xf16>"]
    {
        let text = format!("func.func @f() {{ %0 = arith.constant {constant} return }}");
        assert!(reprint(&text).contains(constant));
    }
}

#[test]
fn a_byte_holds_up_to_eight_booleans() {
    let text = "func.func @f() { %0 = arith.constant dense<\"0x05\"> : tensor<3xi1> return }";
    assert!(reprint(text).contains("[true, false, true]"));
}

#[test]
fn each_independent_fault_is_reported_once() {
    check_errors(
        r#"!v = tensor<2xf32>
#cycle = [#cycle]
func.func @f(%x: !v) -> !v {
  %0 = stablehlo.add %x, %nope : !v
  %1 = stablehlo.add %0, %0 : !v
  %2 = stablehlo.negate %x : tensor<3xf32>
  %3 = stablehlo.transpose %x, dims = [1] : (!v) -> !v
  %4 = arith.constant dense<[1.0, 2.0, 3.0]> : !v
  %5 = arith.constant dense<[1, 300]> : tensor<2xi8>
  %6 = "tfl.add"(%x, %x) : (!v, !v) -> !v
  %7 = "tfl.add"(%x, %x) {fused_activation_function = "GELU"} : (!v, !v) -> !v
  %8 = arith.constant dense_resource<__elided__> : !v
  %9 = arith.constant dense<"0x000000"> : !v
  %x = stablehlo.abs %x : !v
  %10 = "a.op"() {a = #cycle} : () -> tensor<2xfloat>
  %11 = "a.op"(%x : (!v) -> !v
  return %11 : !v
}
func.func @g(%x: !v) -> tensor<f32> {
  return %x : !v
}"#,
        expect![[r#"
            2:11: this is nested too deeply, or defined by itself
            4:26: `%nope` is not defined
            6:25: this is a `tensor<2xf32>`, but is used as a `tensor<3xf32>`
            7:8: 'stablehlo.transpose' op [1] is not a permutation of 1 axes
            8:29: these values do not have the shape [2]
            9:33: this is not a value of `i8`
            10:8: 'tfl.add' op requires attribute 'fused_activation_function'
            11:8: 'tfl.add' op attribute 'fused_activation_function' failed to satisfy constraint: string attribute whose value is NONE, or RELU, or RELU_N1_TO_1, or RELU6, or TANH, or SIGN_BIT
            12:38: this weight was left out when the model was printed: export it again with its large constants
            13:29: the data has 3 bytes, but its type needs 8
            14:3: `%x` is defined twice
            16:15: this `(` is never closed
            20:3: this returns `(tensor<2xf32>)`, but the function declares `(tensor<f32>)`
        "#]],
    );
}

#[test]
fn a_pending_transpose_is_never_ignored() {
    let (_, module) = module(
        r#"func.func @f() {
  %0 = "arith.constant"() <{value = dense_resource<w> : tensor<1x1xi8>}> {litert.layout_permutation = [1, 0]} : () -> tensor<1x1xi8>
  return
}
{-# dialect_resources: { builtin: { w: "0x0100000007" } } #-}"#,
    );
    assert!(module.errors[0].message.contains("only in a constant's short form"));
}

#[test]
fn a_reduction_must_declare_its_true_shape() {
    check_errors(
        r#"func.func @main(%x: tensor<2x3xf32>) {
  %axis = arith.constant dense<1> : tensor<1xi32>
  %0 = "tfl.mean"(%x, %axis) {keep_dims = false} : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<3xf32>
  %1 = "tfl.sum"(%x, %axis) {keep_dims = true} : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2xf32>
  %2 = "tfl.arg_max"(%x, %axis) : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2x1xi32>
  return
}"#,
        expect![[r#"
            3:8: 'tfl.mean' op the result must be `tensor<2xf32>`, but is `tensor<3xf32>`
            4:8: 'tfl.sum' op the result must be `tensor<2x1xf32>`, but is `tensor<2xf32>`
            5:8: 'tfl.arg_max' op the result must be `tensor<2xi32>`, but is `tensor<2x1xi32>`
        "#]],
    );
}

#[test]
fn a_bracket_may_be_left_open_within_a_location() {
    for inside in ["#a<", "#a<é"] {
        let (_, module) = module(&format!("func.func @f() {{\n  return loc({inside})\n}}"));
        assert_eq!(module.functions.len(), 1);
    }
}

#[test]
fn calls_are_checked() {
    check_errors(
        "func.func @a() { call @missing() : () -> ()\n return }
func.func @b() { call @b() : () -> ()\n return }
func.func @c() { %0 = call @d() : () -> i32\n return }
func.func @d() { return }",
        expect![[r#"
            1:18: `@missing` is not defined
            3:18: `@b` calls itself, which LiteRT cannot run
            5:23: `@d` has the type `() -> ()`, but is called as `() -> (i32)`
        "#]],
    );
}

#[test]
fn a_body_holds_no_names_locations_or_weights() {
    let export = |name: &str, weight: &str| {
        module(&format!(
            r#"func.func @main(%{name}: tensor<2xf32>) -> tensor<2xf32> {{
  %0 = stablehlo.custom_call @mark_tensor(%{name}) {{backend_config = "{{\22id\22: \22{name}\22}}"}} : (tensor<2xf32>) -> tensor<2xf32>
  %1 = call @{name}() : () -> tensor<2xf32> loc("{name}")
  return %1 : tensor<2xf32>
}}
func.func private @{name}() -> tensor<2xf32> {{
  %w = arith.constant dense<[1.0, {weight}]> : tensor<2xf32>
  return %w : tensor<2xf32>
}}"#
        ))
    };
    let [a, b] = [export("a", "2.0").1, export("b", "3.0").1];
    for (a, b) in a.functions.iter().zip(&b.functions) {
        assert!(a.body.is_some());
        assert_eq!((&a.symbol, &a.body), (&b.symbol, &b.body));
    }
    assert_ne!(a.functions[1].slots, b.functions[1].slots);
}

#[test]
fn operations_are_counted() {
    let (_, module) = module(
        r#"func.func @main(%x: tensor<2x5xf32>, %w: tensor<3x5xf32>, %b: tensor<3xf32>, %y: tensor<?xf32>) {
          %0 = "tfl.fully_connected"(%x, %w, %b) {fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"} : (tensor<2x5xf32>, tensor<3x5xf32>, tensor<3xf32>) -> tensor<2x3xf32>
          %1 = "tfl.batch_matmul"(%x, %x) {adj_x = true} : (tensor<2x5xf32>, tensor<2x5xf32>) -> tensor<5x5xf32>
          %2 = "tfl.tanh"(%y) : (tensor<?xf32>) -> tensor<?xf32>
          return
        }"#,
    );
    let body = module.functions[0].body.as_deref().unwrap();
    let counts: Vec<_> =
        body.ops(Body::ENTRY).map(|op| cost::operations(body, &body[op])).collect();
    use cost::Operations::*;
    assert_eq!(counts, [Known(6 * (2 * 5 + 1)), Known(25 * 2 * 2), Dynamic, Uncounted]);
}

#[test]
fn prints_a_saved_model_as_tensorflow_does() {
    let text = r#"module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() <{is_mutable, sym_name = "w", type = tensor<2xf32>, value = dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>}> : () -> ()
  "tf_saved_model.session_initializer"() <{initializers = []}> : () -> ()
  func.func @f(%arg0: tensor<i32>, %arg1: tensor<!tf_type.resource<tensor<2xf32>>> {tf._user_specified_name = "resource", tf_saved_model.bound_input = @w}) -> tensor<*xf32> attributes {tf._input_shapes = [#tf_type.shape<2x?>]} {
    %0 = tf_executor.graph {
      %outputs, %control = tf_executor.island wraps "tf.ReadVariableOp"(%arg1) : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<*xf32>
      %control_0 = tf_executor.island(%control) wraps "tf.NoOp"() : () -> ()
      %outputs_1:2, %control_2 = tf_executor.island(%control_0) {
        %1 = "tf.Neg"(%outputs) : (tensor<*xf32>) -> tensor<*xf32>
        tf_executor.yield %1, %arg0 : tensor<*xf32>, tensor<i32>
      }
      tf_executor.fetch %outputs_1#0, %control_0 : tensor<*xf32>, !tf_executor.control
    }
    return %0 : tensor<*xf32>
  }
}
"#;
    assert_eq!(reprint(text), text);
    let (_, module) = module(text);
    let exported: Vec<_> = module.functions.iter().filter(|it| module.exports(it)).collect();
    assert_eq!(exported.iter().map(|it| it.header.arguments.len()).collect::<Vec<_>>(), [1]);
}

#[test]
fn keeps_the_long_bytes_of_a_dialect_attribute() {
    let option = format!("#tfl<const_bytes : \"0x{}\">", "AB".repeat(4096));
    let text = format!(
        "func.func @f() {{ \"tfl.custom\"() {{custom_code = \"A\", custom_option = {option}}} : () -> () return }}"
    );
    assert!(reprint(&text).contains(&option));
}

#[test]
fn reports_faults_in_tensorflow_control_flow() {
    check_errors(
        r#"func.func @f(%x: tensor<2xf32>, %p: tensor<i1>) {
  %0 = "tf.If"(%p, %x) {then_branch = @g, else_branch = @g} : (tensor<i1>, tensor<2xf32>) -> tensor<2xf32>
  return
}
func.func @g(%x: tensor<3xf32>) -> tensor<*xf32> {
  %0 = "tf.Neg"(%x) : (tensor<3xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}"#,
        expect![[r#"
            2:8: `@g` has the type `(tensor<3xf32>) -> (tensor<*xf32>)`, but is called as `(tensor<2xf32>) -> (tensor<2xf32>)`
        "#]],
    );
    check_errors(
        r#"func.func @f(%x: tensor<2xf32>) {
  tf_executor.graph {
    %y, %done = tf_executor.Exit %x : tensor<2xf32>
    tf_executor.fetch
  }
  return
}"#,
        expect![[r#"
            3:17: this is control flow of TensorFlow 1, which reknit does not read: freeze the model with `lower_control_flow=False`, or export it as a SavedModel
        "#]],
    );
}

#[test]
fn reads_replicated_and_packed_inputs_in_any_order() {
    check(
        r#"!t = tensor<2xf32>
func.func @main(%a: !t, %b: !t) -> !t {
  tf_device.replicate {n = 3 : i32} {}
  %0:2 = tf_device.replicate(%a as %shared: !t, [%a, %b] as %own: !t) {n = 2 : i32, devices = {core = ["x", "y"]}} {
    %1 = "tf_device.launch"() ({
      %2 = "tf.AddV2"(%shared, %own) : (!t, !t) -> !t
      tf_device.return %2 : !t
    }) {device = "core"} : () -> !t
    tf_device.return %1 : !t
  }
  return %0#1 : !t
}"#,
        expect![[r#"
            module {
              func.func @main(%arg0: tensor<2xf32>, %arg1: tensor<2xf32>) -> tensor<2xf32> {
                tf_device.replicate {n = 3 : i32} {
                  tf_device.return
                }
                %0:2 = tf_device.replicate([%arg0, %arg1] as %arg2: tensor<2xf32>, %arg0 as %arg3: tensor<2xf32>) {devices = {core = ["x", "y"]}, n = 2 : i32} {
                  %1 = "tf_device.launch"() <{device = "core"}> ({
                    %2 = "tf.AddV2"(%arg3, %arg2) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
                    tf_device.return %2 : tensor<2xf32>
                  }) : () -> tensor<2xf32>
                  tf_device.return %1 : tensor<2xf32>
                }
                return %0#1 : tensor<2xf32>
              }
            }
        "#]],
    );
}

#[test]
fn reports_faults_in_the_placement_of_ops() {
    check_errors(
        r#"!t = tensor<2xf32>
func.func @alone() {
  tf_device.replicate {n = 1 : i32} {}
  return
}
func.func @too_few_inputs(%a: !t) {
  tf_device.replicate([%a] as %own: !t) {n = 2 : i32} {}
  return
}
func.func @too_few_devices() {
  tf_device.replicate {n = 2 : i32, devices = {core = ["x"]}} {}
  return
}
func.func @other_input(%a: !t) {
  tf_device.replicate(%a as %shared: tensor<3xf32>) {n = 2 : i32} {}
  return
}
func.func @no_result(%a: !t) {
  "tf_device.cluster"() ({ tf_device.return %a : !t }) : () -> ()
  return
}
func.func @other_result(%a: !t) {
  %0 = "tf_device.launch"() ({ tf_device.return %a : !t }) {device = "x"} : () -> tensor<2xi32>
  return
}"#,
        expect![[r#"
            3:23: expects 'n' to be at least 2, and at most 65536
            7:23: expects number of operands for replicated input 0 to be 'n' (2), got 1
            11:3: 'tf_device.replicate' op expects number of devices (1) to be equal to 'n' (2)
            15:3: 'tf_device.replicate' op expects operand 0 and block argument 0 to have compatible types
            19:3: 'tf_device.cluster' op number of output types (0) must match the total number of outputs from all regions (1).
            23:8: 'tf_device.launch' op output types must be a concatenated list of output types for each regions.
        "#]],
    );
}
