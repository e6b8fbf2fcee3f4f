//! The files that users hand over in the place of a model, each with the way out.

const EXPORT: &str = "write the model as MLIR with `reknit.export` in Python";

/// Why a file that starts with `head` is not the one that was to be downloaded.
pub(super) fn stand_in(head: &[u8]) -> Option<&'static str> {
    let head = head.trim_ascii_start().to_ascii_lowercase();
    if head.starts_with(b"version https://git-lfs") {
        return Some("it is a Git LFS pointer; fetch the real file with `git lfs pull`");
    }
    if head.starts_with(b"<!doctype html") || head.starts_with(b"<html") {
        return Some("it is a web page; download the raw file, and not the page that shows it");
    }
    None
}

/// Why a file that starts with `head` cannot be a model, if it is plainly no MLIR text.
pub(super) fn why_not(head: &[u8]) -> Option<String> {
    let holds = |text: &str| head.windows(text.len()).any(|it| it == text.as_bytes());
    let (what, way_out) = match head {
        _ if let Some(why) = stand_in(head) => return Some(why.to_owned()),
        [b'M', b'L', 0xEF, b'R', ..] => (
            "MLIR bytecode",
            "write it as text, with `as_text()` or `mlir_module()` in JAX, or with `stablehlo-translate --deserialize`",
        ),
        _ if head.starts_with(b"HloModule ") => (
            "XLA's HLO text",
            "write StableHLO, with the `as_text()` of what JAX has lowered and not yet compiled",
        ),
        [b'P', b'K', 3, 4, ..] if holds(".npy") => WEIGHTS,
        [b'P', b'K', 3, 4, ..] if holds("metadata.json") || holds("config.json") => KERAS,
        [0x89, b'H', b'D', b'F', ..] => KERAS,
        [b'P', b'K', 3, 4, ..] if holds("data.pkl") || holds("/data/") || holds("archive_") => {
            PYTORCH
        }
        [0x80, 2..=5, ..] => PYTORCH,
        [b'P', b'K', 3, 4, ..] | [0x1F, 0x8B, ..] | [0x28, 0xB5, 0x2F, 0xFD, ..] => {
            ("an archive", "unpack it first")
        }
        [b'G', b'G', b'U', b'F', ..] => ("a GGUF file, which holds no graph", EXPORT),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => WEIGHTS,
        [8, 1, 0x12, ..] => (
            "the graph of a SavedModel",
            "load it, and write it as MLIR with `reknit.export` in Python",
        ),
        [b'\n', ..] if head.contains(&0x12) && holds("dtype") => GRAPH_DEF,
        _ if head.starts_with(b"node {") => GRAPH_DEF,
        _ if head.contains(&0) => {
            ("binary, and no model", "reknit reads .pt2, .onnx, MLIR text and .tflite")
        }
        _ if head.split(|&it| it == b'\n').any(is_import) => ("a Python program", EXPORT),
        _ => return None,
    };
    Some(format!("it is {what}; {way_out}"))
}

fn is_import(line: &[u8]) -> bool {
    line.starts_with(b"import ") || line.starts_with(b"from ")
}

const GRAPH_DEF: (&str, &str) = (
    "a frozen graph of TensorFlow",
    "load the model that it was made from, and write that as MLIR with `reknit.export` in Python",
);
const WEIGHTS: (&str, &str) =
    ("a file of arrays, which holds no graph", "give it to `--weights`, with the model's graph");
const KERAS: (&str, &str) = ("a saved Keras model", EXPORT);
const PYTORCH: (&str, &str) = (
    "a file that PyTorch saved, but holds no graph that reknit reads",
    "save the model with `torch.export.save`, or give it to `reknit.convert` in Python",
);
