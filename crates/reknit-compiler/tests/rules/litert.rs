//! The LiteRT interpreter, in one Python process for all tests.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, Command, Stdio},
    sync::{Mutex, PoisonError},
};

use reknit_tensor::{DType, Tensor};
use serde_json::{Value as Json, json};
use tempfile::NamedTempFile;

use crate::{Result, numbers::to_hex, workspace};

/// A `.tflite` file.
pub(crate) struct Model(NamedTempFile);

impl Model {
    pub(crate) fn new(bytes: &[u8]) -> Model {
        let mut file = NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        Model(file)
    }

    pub(crate) fn run(&self, entry: usize, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.run_on(entry, inputs, "builtin")
    }

    pub(crate) fn run_delegated(&self, entry: usize, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.run_on(entry, inputs, "xnnpack")
    }

    /// On the built-in kernels, with memory of its own for every tensor.
    pub(crate) fn run_preserving(&self, entry: usize, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.run_on(entry, inputs, "preserving")
    }

    fn run_on(&self, entry: usize, inputs: &[Tensor], mode: &str) -> Result<Vec<Tensor>> {
        Ok(self.run_in_turn(entry, &[inputs.to_vec()], mode)?.remove(0))
    }

    /// Makes each call on the same interpreter, in a mode that `interpret.py` names.
    pub(crate) fn run_in_turn(
        &self,
        entry: usize,
        calls: &[Vec<Tensor>],
        mode: &str,
    ) -> Result<Vec<Vec<Tensor>>> {
        let calls: Json = calls.iter().map(|inputs| encode(inputs)).collect();
        let answers = ask(json!(["run", self.0.path(), entry, calls, mode]))?;
        Ok(answers.as_array().unwrap().iter().cloned().map(decode).collect())
    }

    /// Runs on the GPU accelerator, and also gives its words for the ops that it left to the CPU.
    pub(crate) fn run_on_gpu(
        &self,
        inputs: &[Tensor],
        like: &[Tensor],
    ) -> Result<(Vec<Tensor>, Option<String>)> {
        let mut answer = ask(json!(["run_on_gpu", self.0.path(), encode(inputs), encode(like)]))?;
        let declined =
            answer["declined"].as_str().filter(|words| !words.is_empty()).map(Into::into);
        Ok((decode(answer["outputs"].take()), declined))
    }

    /// The first output, unless LiteRT Micro is not installed.
    pub(crate) fn run_on_micro(&self, inputs: &[Tensor]) -> Result<Option<Tensor>> {
        let answer = ask(json!(["run_on_micro", self.0.path(), encode(inputs)]))?;
        Ok(Some(answer).filter(|it| !it.is_null()).map(|it| decode(it).remove(0)))
    }

    pub(crate) fn undelegated(&self) -> Vec<String> {
        serde_json::from_value(ask(json!(["undelegated", self.0.path()])).unwrap()).unwrap()
    }

    pub(crate) fn describe(&self) -> Json {
        ask(json!(["describe", self.0.path()])).unwrap()
    }
}

/// The array `prefix` of an `.npz` file, or else its arrays `prefix_0`, `prefix_1`…
pub(crate) fn load(path: &Path, prefix: &str) -> Vec<Tensor> {
    decode(ask(json!(["load", path, prefix])).unwrap())
}

fn encode(tensors: &[Tensor]) -> Json {
    let encode =
        |it: &Tensor| json!({"dtype": it.dtype().name(), "shape": it.shape(), "hex": to_hex(it)});
    tensors.iter().map(encode).collect()
}

fn decode(tensors: Json) -> Vec<Tensor> {
    let decode = |it: &Json| {
        let dtype = DType::from_name(it["dtype"].as_str().unwrap()).unwrap();
        let shape: Vec<usize> = serde_json::from_value(it["shape"].clone()).unwrap();
        let bytes = const_hex::decode(it["hex"].as_str().unwrap()).unwrap();
        Tensor::from_bytes(dtype, &shape, bytes.into()).unwrap()
    };
    tensors.as_array().unwrap().iter().map(decode).collect()
}

/// A kernel may abort the process. That fails one case, and the next starts another.
fn ask(request: Json) -> Result<Json> {
    static PYTHON: Mutex<Option<Child>> = Mutex::new(None);
    let mut slot = PYTHON.lock().unwrap_or_else(PoisonError::into_inner);
    let python = slot.get_or_insert_with(start);
    let mut line = String::new();
    let request = format!("{request}\n");
    let answered = (python.stdin.as_mut().unwrap().write_all(request.as_bytes()))
        .and_then(|()| BufReader::new(python.stdout.as_mut().unwrap()).read_line(&mut line));
    if !answered.is_ok_and(|length| length > 0) {
        return Err(format!("Python ended with {}", slot.take().unwrap().wait().unwrap()));
    }
    let mut answer: Json = serde_json::from_str(&line).unwrap();
    match answer["error"].as_str() {
        Some(error) => Err(error.to_owned()),
        None => Ok(answer["ok"].take()),
    }
}

/// The script ends when its input does, which is when the tests do.
fn start() -> Child {
    let python = std::env::var_os("REKNIT_PYTHON")
        .map_or_else(|| workspace().join("target/litert/bin/python"), Into::into);
    Command::new(&python)
        .arg(workspace().join("xtask/scripts/interpret.py"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap_or_else(|_| panic!("there is no {}: run `cargo xtask test`", python.display()))
}
