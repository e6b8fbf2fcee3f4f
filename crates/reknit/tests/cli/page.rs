//! `explain --html`, in a real browser.

use std::{fs, process::Command};

use expect_test::expect;

use crate::project::{LAYER, Project, Run, model};

/// Loads the page with `script` after its own, and gives what that passes to `report`.
fn in_chromium(project: &Project, script: &str) -> String {
    let page = String::from_utf8(project.read("model.html")).unwrap();
    let probe = format!(
        "<script>const said = []; const report = (it) => said.push(it);
        const text = (selector) => [...document.querySelectorAll(selector)].map((it) => it.textContent);
        try {{ {script} }} catch (error) {{ report(error); }}
        document.documentElement.replaceChildren(said.join('\\n'));</script>"
    );
    fs::write(project.path("probed.html"), page + &probe).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--window-size=1200,800",
        "--dump-dom",
    ]);
    chromium.arg(format!("--user-data-dir={}", project.path("profile").display()));
    let dom = Run::of(chromium.arg(project.path("probed.html"))).stdout;
    let said = dom.split_once("<html lang=\"en\">").and_then(|it| it.1.split_once("</html>"));
    said.unwrap().0.replace("&lt;", "<").replace("&gt;", ">")
}

#[test]
fn shows_the_graph_and_keeps_names_as_text() {
    let name = "</script><img src=x onerror=alert(1)>{data}";
    let text = LAYER
        .replace("#dot = loc(callsite", &format!("#dot = loc(\"{name}\"(callsite"))
        .replace("2:5))", "2:5)))")
        .replace("return %1", "%2 = stablehlo.add %0, %1 : !t\n  return %2");
    let project = Project::with_model(&text);
    assert_eq!(project.run("explain model.mlir --html").status, 0);
    let script = "
        report(text('#summary')); report(text('.node text:first-of-type'));
        document.querySelector('.heavy').onclick();
        report(text('#details dd').join(' | ')); report(text('#layers td').join(' | '));
        document.querySelector('#blocked td button').click();
        report(text('#details h2, #blocked td'));
        report(`${document.images.length} images, ${text('.edge').length} arrows`);";
    expect![[r#"
        3 → 3 ops, 1.1 kB, 4 multiply-adds, 24 bytes of activations at the peak
        input input_0,fully_connected,relu,add,output output_0
        </script><img src=x onerror=alert(1)>{data} | tensor<1x2xf32> | input input_0  | 16 B | 4  | 5 | venv/site-packages/lib.py:1
        net.py:2 | legalize-dot-general, matmul-to-dense
        </script><img src=x onerror=alert(1)>{data} | 4  | 16 B | line 6 |  |  | line 7 |  | 
        relu,fuse-activation: the result of `tfl.fully_connected` is also used elsewhere,1
        0 images, 5 arrows"#]].assert_eq(&in_chromium(&project, script));
}

#[test]
fn charts_the_error_of_quantization() {
    let project = Project::with_model(crate::project::NETWORK);
    project.write_samples("s.npz", "input_0", &[2, 1, 2], &[0.5, 1.0, -1.0, 0.3]);
    assert_eq!(
        project.run("explain model.mlir --html --quantize int8 --calibration s.npz").status,
        0
    );
    let script = "document.querySelectorAll('.chart button').forEach((it) => report(it.title));";
    expect![[r#"
        0.47%: fully_connected in net/stem
        5.3%: fully_connected in net/head
        0.27%: logistic in net/gate"#]]
    .assert_eq(&in_chromium(&project, script));
}

#[test]
fn a_large_graph_is_drawn_only_where_it_is_in_view() {
    let project = Project::with_model(&model(8000));
    assert_eq!(project.run("explain model.mlir --html model.html").status, 0);
    let script = "
        const search = document.querySelector('#search');
        search.value = '7001'; search.oninput();
        report(text('#found, .node.chosen, #details dd').join(' | '));
        report(document.querySelectorAll('*').length < 1000);";
    expect![[r#"
        1 found | tanh4×f32 | line 7001 | tensor<4xf32> | tanh  | 7001 | legalize-unary
        true"#]]
    .assert_eq(&in_chromium(&project, script));
}

#[test]
fn repeated_layers_fold_and_open_again() {
    let project = Project::empty();
    project.write("nets/model.mlir", &model(14));
    assert_eq!(project.run("explain nets/model.mlir --html model.html").status, 0);
    let script = "
        const fold = document.querySelector('#fold');
        report(text('#name')); fold.click();
        report(text('.node text:first-of-type')); report(text('.node.fold text'));
        document.querySelector('.node.fold').onclick();
        report(`${fold.checked} ${text('.node.chosen').length} ${text('.node.fold').length}`);";
    expect![[r#"
        model.mlir
        input input_0,tanh,tanh,tanh,tanh,the 4 ops above,tanh,tanh,output output_0
        the 4 ops above,repeated 2×
        false 1 0"#]]
    .assert_eq(&in_chromium(&project, script));
}
