//! Edits and damage to a `.tflite` input.

use reknit_compiler::{Build, Compiler, Format};

const LAYERS: &str = include_str!("../../../../fixtures/tflite/layers.mlir");
const CONTROL: &str = include_str!("../../../../fixtures/tflite/control.mlir");

pub(crate) fn build(compiler: &mut Compiler, input: &[u8]) -> Build {
    compiler.load(input).unwrap();
    compiler.build(Format::Tflite, &()).unwrap()
}

pub(crate) fn bytes(build: &Build) -> Vec<u8> {
    let mut bytes = Vec::new();
    let output = build.output.as_ref().unwrap_or_else(|| panic!("{:?}", build.diagnostics));
    output.write_to(&mut bytes).unwrap();
    bytes
}

fn compiled(text: &str) -> Vec<u8> {
    bytes(&build(&mut Compiler::default(), text.as_bytes()))
}

#[test]
fn a_weight_edit_runs_no_pass() {
    let mut compiler = Compiler::default();
    assert!(!build(&mut compiler, &compiled(LAYERS)).work.passes_run.is_empty());
    let edited = compiled(&LAYERS.replace("0.75", "0.875"));
    let rebuilt = build(&mut compiler, &edited);
    assert_eq!(rebuilt.work.passes_run.len(), 0);
    assert_eq!(bytes(&rebuilt), edited);
    assert_ne!(edited, compiled(LAYERS));
}

#[test]
fn an_input_may_change_between_text_and_a_file() {
    let (mut compiler, file) = (Compiler::default(), compiled(CONTROL));
    assert_eq!(bytes(&build(&mut compiler, &file)), file);
    assert!(compiler.is_flatbuffer());
    assert_eq!(bytes(&build(&mut compiler, LAYERS.as_bytes())), compiled(LAYERS));
    assert!(!compiler.is_flatbuffer());
}

#[test]
fn a_file_that_is_cut_short_is_refused_and_the_last_one_stays() {
    let (mut compiler, file) = (Compiler::default(), compiled(LAYERS));
    compiler.load(&file[..]).unwrap();
    for length in 8..file.len() {
        let error = compiler.load(&file[..length]).unwrap_err().to_string();
        assert!(error.contains("cut short"), "{length}: {error}");
    }
    assert_eq!(bytes(&compiler.build(Format::Tflite, &()).unwrap()), file);
}

#[test]
fn damage_is_refused_or_built_but_is_never_a_fault() {
    let (rounds, mut random) = crate::damage::rounds_and_dice(1000);
    for file in [compiled(LAYERS), compiled(CONTROL)] {
        let (mut compiler, mut refused) = (Compiler::default(), 0);
        for round in 0..rounds {
            let mut damaged = file.clone();
            for _ in 0..=random(3) {
                let at = 8 + random(file.len() - 8);
                damaged[at] = [0, 1, 2, 0x7f, 0xff, random(256) as u8][random(6)];
            }
            if compiler.load(&damaged[..]).is_err() {
                refused += 1;
                continue;
            }
            let build = compiler.build(Format::Tflite, &()).unwrap();
            for error in build.diagnostics {
                assert!(!error.message.contains("fault in reknit"), "round {round}: {error:?}");
                assert!(error.place.is_none() && error.message.contains("(subgraph "), "{error:?}");
            }
        }
        assert!((rounds / 10..rounds * 9 / 10).contains(&refused), "{refused} were refused");
    }
}
