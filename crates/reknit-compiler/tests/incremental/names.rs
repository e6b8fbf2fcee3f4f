//! Edits that leave the model as it was.

use crate::session::Session;

const MINILM: &str = include_str!("../../../../fixtures/models/torch_minilm/model.mlir");
const CNN: &str = include_str!("../../../../fixtures/models/torch_cnn_resource/model.mlir");

/// Replaces the word that follows each `marker`.
fn rename_after(text: &str, marker: &str, rename: impl Fn(&str) -> String) -> String {
    let mut pieces = text.split(marker);
    let mut renamed = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap();
        renamed.extend([marker, &rename(&piece[..end]), &piece[end..]]);
    }
    assert!(renamed != text, "nothing follows `{marker}`");
    renamed
}

/// Unlike a prefix, this also changes the order in which names sort.
fn reversed(name: &str) -> String {
    name.chars().rev().collect()
}

fn with_new_names(text: &str) -> String {
    let function = |name: &str| match text.contains(&format!("private @{name}(")) {
        true => format!("f{}", reversed(name)),
        false => name.to_owned(),
    };
    let text = rename_after(text, "@", function);
    let text = rename_after(&text, "%", |name| format!("v{}", reversed(name)));
    rename_after(&text, "#loc", |number| format!("_{}", reversed(number)))
}

#[track_caller]
fn assert_same_model(before: &str, after: &str) {
    let (mut session, first) = Session::start(before);
    let second = session.save(after);
    second.assert_no_work();
    assert_eq!(second.work.passes_reused, first.work.passes_run.len());
    assert!(second.bytes == first.bytes);
}

#[test]
fn an_unchanged_save_is_free() {
    assert_same_model(CNN, CNN);
}

#[test]
fn comments_are_free() {
    assert_same_model(CNN, &format!("// Top.\n{}", CNN.replace("    return", "// End.\nreturn")));
}

#[test]
fn a_second_export_is_free() {
    let marked_anew = rename_after(MINILM, r"\22id\22: \22", reversed);
    assert_same_model(MINILM, &with_new_names(&marked_anew));
}

#[test]
fn a_second_export_with_new_resource_names_is_free() {
    let moved = rename_after(CNN, "data_ptr=", |address| format!("9407{address}"));
    assert_same_model(CNN, &with_new_names(&moved));
}
