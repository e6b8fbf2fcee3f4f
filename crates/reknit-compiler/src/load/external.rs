//! The files beside a model in which it keeps its weights, as a large ONNX model does.

use std::{
    cell::RefCell,
    fs::File,
    io,
    ops::Range,
    path::{Component, Path, PathBuf},
};

use reknit_tensor::Bytes;

use super::{invalid, read_range, refuse_stand_in};

pub(crate) struct ExternalFiles<'a> {
    /// None if the model came through a pipe.
    model: Option<&'a Path>,
    /// All that the model has asked for, whether or not it could be read.
    asked: RefCell<Vec<PathBuf>>,
}

impl<'a> ExternalFiles<'a> {
    pub(super) fn beside(model: Option<&'a Path>) -> ExternalFiles<'a> {
        ExternalFiles { model, asked: RefCell::default() }
    }

    pub(super) fn into_paths(self) -> Vec<PathBuf> {
        self.asked.into_inner()
    }

    /// What is read ends up in the output. So a model, which may be a stranger's, gets nothing from
    /// outside its folder, and nothing hidden.
    pub(crate) fn read(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        const OUTSIDE: &str = "reknit reads only files within the model's folder";
        let model = self.model.ok_or_else(|| invalid("a model from a pipe has no folder"))?;
        for part in Path::new(name).components() {
            match part {
                Component::Normal(part) if part.as_encoded_bytes().starts_with(b".") => {
                    return Err(invalid("reknit reads no hidden file or folder for a model"));
                }
                Component::Normal(_) | Component::CurDir => {}
                _ => return Err(invalid(OUTSIDE)),
            }
        }
        let path = model.with_file_name(name);
        if self.asked.borrow().last() != Some(&path) {
            self.asked.borrow_mut().push(path.clone());
        }
        let real = path.canonicalize().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => invalid("there is no such file beside the model"),
            _ => error,
        })?;
        // In Hugging Face's cache, both files are links into another folder.
        let folders = [model.with_file_name("."), model.canonicalize()?.with_file_name(".")];
        if !folders.iter().flat_map(|it| it.canonicalize()).any(|folder| real.starts_with(folder)) {
            return Err(invalid(OUTSIDE));
        }
        let metadata = real.metadata()?;
        if !metadata.is_file() {
            return Err(invalid("it is no file"));
        }
        let file = File::open(real)?;
        if range.end > metadata.len() {
            refuse_stand_in(&file)?;
            return Err(invalid(format!(
                "it ends after {} of {} bytes",
                metadata.len(),
                range.end
            )));
        }
        read_range(&file, range)
    }
}
