//! The SavedModels in `fixtures/tensorflow`, against TensorFlow's own results.

use std::path::PathBuf;

use crate::{Test, exports, fixtures, test};

pub(crate) fn tests() -> Vec<Test> {
    let is_model = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "mlir");
    let of_file = |path: PathBuf| {
        let name = format!("tensorflow::{}", path.file_stem().unwrap().to_str().unwrap());
        test(name, move || exports::check(&path))
    };
    fixtures("tensorflow").into_iter().filter(is_model).map(of_file).collect()
}
