//! Edits and damage to an `.onnx` input.

use std::path::{Path, PathBuf};

use reknit_compiler::{Compiler, Format};

use crate::damage::rounds_and_dice;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/onnx")
}

fn passes_run(compiler: &mut Compiler, file: &[u8]) -> usize {
    compiler.load(file).unwrap();
    let build = compiler.build(Format::Tflite, &()).unwrap();
    assert!(build.output.is_some(), "{:?}", build.diagnostics);
    build.work.passes_run.len()
}

#[test]
fn new_names_and_a_new_weight_run_no_pass() {
    let mut file = std::fs::read(fixtures().join("commands/names.onnx")).unwrap();
    let mut compiler = Compiler::default();
    assert!(passes_run(&mut compiler, &file) > 0);
    let find =
        |file: &[u8], part: &[u8]| file.windows(part.len()).position(|it| it == part).unwrap();
    // The field with the 24 bytes of the filter.
    let [name, weight] = [&b"head/conv"[..], &[0x4A, 24]].map(|part| find(&file, part));
    file[name] = b'l';
    file[weight + 2] ^= 1;
    assert_eq!(passes_run(&mut compiler, &file), 0);
}

#[test]
fn damage_is_refused_or_built_but_is_never_a_fault() {
    let families =
        fixtures().read_dir().unwrap().filter_map(|it| it.unwrap().path().read_dir().ok());
    let mut paths: Vec<_> = families.flatten().map(|it| it.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "onnx"));
    paths.sort();
    let ((rounds, mut random), mut refused, mut faults) = (rounds_and_dice(600), 0, Vec::new());
    for round in 0..rounds {
        let path = &paths[random(paths.len())];
        let mut file = std::fs::read(path).unwrap();
        for _ in 0..=random(2) {
            // A small change to a small number mostly leaves a file that parses.
            let start = random(file.len());
            let at =
                (start..file.len()).find(|&at| file[at] < 8 || round % 2 == 0).unwrap_or(start);
            file[at] = [0, 1, 2, 3, 127, file[at] ^ 1, file[random(file.len())]][random(7)];
        }
        if random(20) == 0 {
            file.truncate(random(file.len()));
        }
        let mut compiler = Compiler::default();
        if compiler.load(&file[..]).is_err() {
            refused += 1;
            continue;
        }
        let build = compiler.build(Format::Tflite, &()).unwrap();
        let is_silent = build.output.is_none() && build.diagnostics.is_empty();
        if is_silent
            || build.diagnostics.iter().any(|error| error.message.contains("fault in reknit"))
        {
            faults.push((round, path));
        }
    }
    assert_eq!(faults, []);
    assert!((rounds / 10..rounds * 9 / 10).contains(&refused), "{refused} were refused");
}
