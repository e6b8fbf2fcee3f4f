use reknit_tensor::{DType, Tensor};

use crate::*;

/// Runs `body`, which takes `%x` and returns `%r`, on these integers.
fn check(
    body: &str,
    [input, result]: [&str; 2],
    x: &[i128],
    expected: std::result::Result<&[i128], &str>,
) {
    let text = format!(
        "!i = tensor<i32>\n!b = tensor<i1>\n!x = tensor<{input}i32>\n!r = tensor<{result}i32>\n\
         func.func @f(%x: !x) -> !r {{\n\
         %zero = stablehlo.constant dense<0> : !i\n%one = stablehlo.constant dense<1> : !i\n\
         {body}\nreturn %r : !r\n}}"
    );
    let skeleton = reknit_syntax::ingest(text.as_bytes(), |_| None).unwrap().skeleton;
    let module = reknit_ir::lower(&skeleton, &reknit_syntax::parse(skeleton.text()));
    assert_eq!(module.errors, []);
    let function = &module.functions[0];
    let x =
        Tensor::from_ints(DType::I32, function.header.arguments[0].0.shape().unwrap(), x.to_vec());
    let actual = run(function.body.as_ref().unwrap(), vec![x], &Literals);
    assert_eq!(
        actual.map(|it| it[0].to_ints()).map_err(|it| it.0),
        expected.map(Vec::from).map_err(String::from)
    );
}

#[test]
fn a_loop_reads_and_writes_at_a_moving_index() {
    let running_sum = "%n = stablehlo.constant dense<4> : !i
        %end, %r = stablehlo.while(%at = %one, %v = %x) : !i, !x cond {
          %more = stablehlo.compare LT, %at, %n : (!i, !i) -> !b
          stablehlo.return %more : !b
        } do {
          %before = stablehlo.subtract %at, %one : !i
          %a = stablehlo.dynamic_slice %v, %before, sizes = [1] : (!x, !i) -> tensor<1xi32>
          %b = stablehlo.dynamic_slice %x, %at, sizes = [1] : (!x, !i) -> tensor<1xi32>
          %sum = stablehlo.add %a, %b : tensor<1xi32>
          %new = stablehlo.dynamic_update_slice %v, %sum, %at : (!x, tensor<1xi32>, !i) -> !x
          %next = stablehlo.add %at, %one : !i
          stablehlo.return %next, %new : !i, !x
        }";
    check(running_sum, ["4x", "4x"], &[1, 2, 3, 4], Ok(&[1, 3, 6, 10]));
}

#[test]
fn a_case_out_of_range_takes_the_last_branch() {
    let case = r#"%r = "stablehlo.case"(%x) ({ stablehlo.return %zero : !i }, { stablehlo.return %one : !i }) : (!i) -> !i"#;
    for (index, branch) in [(0, 0), (1, 1), (2, 1), (-1, 1)] {
        check(case, ["", ""], &[index], Ok(&[branch]));
    }
}

#[test]
fn a_reduction_of_two_tensors_finds_the_first_maximum() {
    let arg_max = "%at = stablehlo.iota dim = 0 : !x
        %max, %r = stablehlo.reduce(%x init: %zero), (%at init: %zero) across dimensions = [0] : (!x, !x, !i, !i) -> (!r, !r)
        reducer(%a: !i, %b: !i) (%i: !i, %j: !i) {
          %keep = stablehlo.compare GE, %a, %b : (!i, !i) -> !b
          %value = stablehlo.select %keep, %a, %b : !b, !i
          %index = stablehlo.select %keep, %i, %j : !b, !i
          stablehlo.return %value, %index : !i, !i
        }";
    check(arg_max, ["3x2x", "2x"], &[1, 5, 7, 2, 7, 3], Ok(&[1, 0]));
}

#[test]
fn sort_is_stable_and_top_k_prefers_the_lower_index() {
    let arg_sort = r#"%at = stablehlo.iota dim = 0 : !x
        %sorted, %r = "stablehlo.sort"(%x, %at) <{dimension = 0}> ({
        ^bb0(%a: !i, %b: !i, %i: !i, %j: !i):
          %less = stablehlo.compare LT, %a, %b : (!i, !i) -> !b
          stablehlo.return %less : !b
        }) : (!x, !x) -> (!x, !x)"#;
    check(arg_sort, ["3x2x", "3x2x"], &[5, 1, 2, 1, 5, 0], Ok(&[1, 2, 0, 0, 2, 1]));
    check(
        "%top, %r = chlo.top_k(%x, k = 2) : !x -> (!r, !r)",
        ["4x", "2x"],
        &[3, 9, 1, 9],
        Ok(&[1, 3]),
    );
}

#[test]
fn scatter_combines_repeats_and_skips_what_sticks_out() {
    let add_rows = r#"%at = stablehlo.constant dense<[[1], [3], [1]]> : tensor<3x1xi32>
        %rows = stablehlo.constant dense<[[1, 2, 3], [10, 20, 30]]> : tensor<2x3xi32>
        %r = "stablehlo.scatter"(%x, %at, %rows) <{scatter_dimension_numbers = #stablehlo.scatter<
          update_window_dims = [0], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
        ^bb0(%a: !i, %b: !i):
          %sum = stablehlo.add %a, %b : !i
          stablehlo.return %sum : !i
        }) : (!x, tensor<3x1xi32>, tensor<2x3xi32>) -> !x"#;
    check(add_rows, ["3x2x", "3x2x"], &[0, 0, 100, 100, 0, 0], Ok(&[0, 0, 104, 140, 0, 0]));
}

#[test]
fn an_op_without_a_kernel_is_named() {
    check(
        r#"%r = "my.op"(%x) : (!x) -> !r"#,
        ["", ""],
        &[1],
        Err("`my.op`: there is no kernel for this op"),
    );
}

#[test]
fn the_gradient_of_a_filter_skips_the_padding() {
    let gradient = r#"%sizes = stablehlo.constant dense<[2, 2, 1, 1]> : tensor<4xi32>
        %g = stablehlo.constant dense<[[[[1], [10]], [[100], [1000]]]]> : tensor<1x2x2x1xi32>
        %r = "tf.Conv2DBackpropFilter"(%x, %sizes, %g) {padding = "SAME", strides = [1, 2, 2, 1]}
          : (!x, tensor<4xi32>, tensor<1x2x2x1xi32>) -> !r"#;
    check(
        gradient,
        ["1x3x3x1x", "2x2x1x1x"],
        &[1, 2, 3, 4, 5, 6, 7, 8, 9],
        Ok(&[9731, 802, 64, 5]),
    );
}

#[test]
fn parallel_regions_wait_for_each_other() {
    let exchange = |key: &str| {
        format!(
            r#"%r = "tf_device.parallel_execute"() ({{
              %0 = "tf._XlaHostComputeMlir"(%x) {{send_key = "there", recv_key = "back"}} : (!x) -> !r
              tf_device.return %0 : !r
            }}, {{
              %0 = "tf._XlaRecvAtHost"(%zero) {{key = "there", device_ordinal = 0}} : (!i) -> !x
              %1 = stablehlo.add %0, %one : !x
              "tf._XlaSendFromHost"(%1, %zero) {{key = "{key}", device_ordinal = 0}} : (!x, !i) -> ()
              tf_device.return
            }}) : () -> !r"#
        )
    };
    check(&exchange("back"), ["", ""], &[4], Ok(&[5]));
    let stuck = "`tf_device.parallel_execute`: `tf._XlaHostComputeMlir`: nothing is sent as `back`";
    check(&exchange("elsewhere"), ["", ""], &[4], Err(stuck));
}

#[test]
fn stages_give_the_results_of_the_whole_and_carry_no_weight() {
    let layer = |from: &str, weights: &str, to: &str| {
        format!(
            "%{to}_part = stablehlo.slice %{weights} [0:2] : (!w) -> !x
            %{to} = stablehlo.multiply %{from}, %{to}_part : !x\n"
        )
    };
    let layers =
        [layer("x", "tied", "a"), layer("a", "own", "b"), layer("b", "tied", "c")].concat();
    let text = format!(
        "!w = tensor<2097152xi32>\n!x = tensor<2xi32>\nfunc.func @f(%x: !x) -> !x {{
        %tied = stablehlo.constant dense<2> : !w\n%own = stablehlo.constant dense<3> : !w
        {layers} %r = stablehlo.add %c, %x : !x\nreturn %r : !x }}"
    );
    let skeleton = reknit_syntax::ingest(text.as_bytes(), |_| None).unwrap().skeleton;
    let module = reknit_ir::lower(&skeleton, &reknit_syntax::parse(skeleton.text()));
    let body = module.functions[0].body.as_ref().unwrap();
    let (mut session, mut constants) = (Session::default(), Vec::new());
    let mut tensors = vec![Tensor::from_ints(DType::I32, &[2], vec![1, 5])];
    for stage in stages(body, 8, None) {
        constants.push(stage.ops.iter().filter(|&&op| body[op].constant().is_some()).count());
        tensors = session.run_stage(body, &stage, tensors, &Literals).unwrap();
        assert!(tensors.iter().all(|it| it.count() == 2));
    }
    assert_eq!((tensors[0].to_ints(), constants), (vec![13, 65], vec![1, 1, 1, 0]));
    assert_eq!(stages(body, 1 << 22, None).len(), 1, "so many calls would carry more");
    let second_slice = body.ops(Body::ENTRY).nth(4);
    let last = stages(body, 8, second_slice).pop().unwrap();
    assert_eq!((last.ops.len(), last.outputs.len()), (1, 0));
}
