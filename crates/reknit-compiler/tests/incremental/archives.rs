//! Edits and damage to a `.pt2` input.

use std::{
    io::{Cursor, Read, Write},
    path::Path,
};

use reknit_compiler::{Compiler, Format};
use serde_json::{Value, json};
use zip::{
    CompressionMethod, ZipArchive, ZipWriter,
    read::{ArchiveOffset, Config},
    write::SimpleFileOptions,
};

use crate::{
    damage::rounds_and_dice,
    flatbuffers::{build, bytes},
};

const NAMES: &[u8] = include_bytes!("../../../../fixtures/torch/effects/names.pt2");
const GRAPH: &str = "models/model.json";
const WEIGHTS: &str = "model_weights_config.json";

/// The archive with the entries whose names end so changed, and with right checksums.
fn edited(archive: &[u8], ending: &str, mut edit: impl FnMut(&mut Vec<u8>)) -> Vec<u8> {
    let config = Config { archive_offset: ArchiveOffset::Known(0) };
    let mut old = ZipArchive::with_config(config, Cursor::new(archive)).unwrap();
    let mut new = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..old.len() {
        let (mut entry, mut content) = (old.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut content).unwrap();
        let name = String::from_utf8(entry.name_raw().to_vec()).unwrap();
        if name.ends_with(ending) {
            edit(&mut content);
        }
        new.start_file(
            name,
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
        )
        .unwrap();
        new.write_all(&content).unwrap();
    }
    new.finish().unwrap().into_inner()
}

fn replaced(archive: &[u8], ending: &str, old: &str, new: &str) -> Vec<u8> {
    edited(archive, ending, |content| {
        let text = std::str::from_utf8(content).unwrap();
        assert!(text.contains(old), "there is no {old}");
        *content = text.replace(old, new).into();
    })
}

#[test]
fn new_weights_and_moved_lines_run_no_pass() {
    let mut compiler = Compiler::default();
    let first = bytes(&build(&mut compiler, NAMES));
    let trained =
        edited(NAMES, "weight_0", |weights| weights[..4].copy_from_slice(&7_f32.to_le_bytes()));
    let moved = replaced(&trained, GRAPH, ", line ", ", line 1");
    let rebuilt = build(&mut compiler, &moved);
    assert_eq!(rebuilt.work.passes_run.len(), 0);
    assert_eq!(bytes(&rebuilt), bytes(&build(&mut Compiler::default(), &moved)));
    assert_ne!(bytes(&rebuilt), first);
}

#[test]
fn what_cannot_be_read_is_named() {
    let mut flipped = NAMES.to_vec();
    let start =
        ZipArchive::new(Cursor::new(NAMES)).unwrap().by_index(0).unwrap().data_start().unwrap();
    flipped[start as usize] ^= 1;
    for (archive, expected) in [
        (NAMES[..NAMES.len() / 2].to_vec(), "cut short"),
        (flipped, "the checksum of `data/weights/weight_0` is wrong"),
        (edited(NAMES, "weight_0", |weights| weights.truncate(8)), "`table.weight` is damaged"),
        (
            replaced(NAMES, WEIGHTS, r#""use_pickle": false"#, r#""use_pickle": true"#),
            "`table.weight` is pickled",
        ),
        (replaced(NAMES, GRAPH, r#""major": 8"#, r#""major": 9"#), "version 9 of PyTorch's schema"),
        (replaced(NAMES, "archive_version", "0", "1"), "version \"1\" of the archive"),
    ] {
        let error = Compiler::default().load(&archive[..]).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

/// Changes one number, name, truth value or list somewhere in `value`.
fn damage(value: &mut Value, random: &mut impl FnMut(usize) -> usize) {
    fn leaves<'a>(value: &'a mut Value, found: &mut Vec<&'a mut Value>, drops: bool) {
        match value {
            Value::Array(_) if drops && value.as_array().is_some_and(|it| it.len() < 5) => {
                found.push(value)
            }
            Value::Array(items) => items.iter_mut().for_each(|it| leaves(it, found, drops)),
            Value::Object(fields) => fields.values_mut().for_each(|it| leaves(it, found, drops)),
            _ => found.push(value),
        }
    }
    let mut found = Vec::new();
    leaves(value, &mut found, random(4) == 0);
    if found.is_empty() {
        return;
    }
    let (at, other) = (random(found.len()), found[random(found.len())].clone());
    match &mut *found[at] {
        Value::Array(items) => drop(items.pop()),
        Value::Bool(truth) => *truth = !*truth,
        number @ Value::Number(_) => {
            *number = json!([0, 1, 2, 5, -1, -7, 1 << 40, i64::MIN][random(8)])
        }
        leaf => *leaf = other,
    }
}

#[test]
fn damage_is_refused_or_built_but_is_never_a_fault() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/torch");
    let families =
        std::fs::read_dir(fixtures).unwrap().filter_map(|it| it.unwrap().path().read_dir().ok());
    let mut paths: Vec<_> = families.flatten().map(|it| it.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "pt2"));
    paths.sort();
    let ((rounds, mut random), mut refused, mut faults) = (rounds_and_dice(300), 0, Vec::new());
    for round in 0..rounds {
        let path = &paths[random(paths.len())];
        let mut archive = std::fs::read(path).unwrap();
        if random(10) == 0 {
            let at = random(archive.len());
            archive[at] = random(256) as u8;
        } else {
            archive = edited(&archive, if random(8) == 0 { WEIGHTS } else { GRAPH }, |content| {
                let mut json = serde_json::from_slice(content).unwrap();
                (0..=random(3)).for_each(|_| damage(&mut json, &mut random));
                *content = serde_json::to_vec(&json).unwrap();
            });
        }
        let mut compiler = Compiler::default();
        if compiler.load(&archive[..]).is_err() {
            refused += 1;
            continue;
        }
        let errors = compiler.build(Format::Tflite, &()).unwrap().diagnostics;
        if errors.iter().any(|error| error.message.contains("fault in reknit")) {
            faults.push((round, path));
        }
    }
    assert_eq!(faults, []);
    assert!((rounds / 10..rounds * 9 / 10).contains(&refused), "{refused} were refused");
}
