//! A temporary folder to run reknit in.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use reknit_tensor::{DType, Tensor};
use safetensors::{Dtype, tensor::TensorView};
use serde_json::Value;
use tempfile::TempDir;

/// A model of so many ops, by which a `built` message tells which save it is for.
pub(crate) fn model(ops: usize) -> String {
    let line = |n| format!("  %{} = stablehlo.tanh %{n} : tensor<4xf32>\n", n + 1);
    let body: String = (0..ops).map(line).collect();
    format!(
        "func.func @main(%0: tensor<4xf32>) -> tensor<4xf32> {{\n\
         {body}  return %{ops} : tensor<4xf32>\n}}\n"
    )
}

/// It needs no framework, since `net.py` gives the text of its model itself.
pub(crate) const SCRIPT: &str = "\
import pathlib, net, reknit
print('this is no JSON')
pathlib.Path('.out').mkdir(exist_ok=True)
pathlib.Path('.out/model.mlir').write_text(net.TEXT)
reknit.convert('.out/model.mlir', 'out.tflite')
";

/// A `net.py` for [`model`]. Its length does not depend on `ops`, so neither does that tell of an edit.
pub(crate) fn net(ops: usize) -> String {
    format!("TEXT = {:<9000}\n", format!("{:?}", model(ops)))
}

/// A `net.py` whose model is [`LAYER`], with its ops on the second and the third line.
pub(crate) fn net_with_lines() -> String {
    format!("TEXT = {LAYER:?}\nTEXT = TEXT.replace('\"net.py', '\"' + __file__)\npass\n")
}

/// What a cold build makes of `text`.
pub(crate) fn compiled(text: &str) -> Vec<u8> {
    let project = Project::with_model(text);
    assert_eq!(project.run("build model.mlir").status, 0);
    project.read("model.tflite")
}

pub(crate) struct Project(TempDir);

pub(crate) struct Run {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Project {
    pub(crate) fn empty() -> Project {
        Project(TempDir::new().unwrap())
    }

    pub(crate) fn with_model(text: &str) -> Project {
        let project = Project::empty();
        project.write("model.mlir", text);
        project
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        self.write_bytes(name, text.as_bytes());
    }

    pub(crate) fn write_bytes(&self, name: &str, bytes: &[u8]) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Writes a file for each weight into `folder`, and then their index.
    pub(crate) fn write_shards(&self, folder: &str, weights: &[Weight]) {
        let mut map = serde_json::Map::new();
        for (at, weight) in weights.iter().enumerate() {
            let name = format!("{at}.safetensors");
            self.write_bytes(
                &format!("{folder}/{name}"),
                &safetensors(Dtype::F32, &[*weight], &[]),
            );
            map.insert(weight.0.to_owned(), name.into());
        }
        let index = serde_json::json!({ "weight_map": map }).to_string();
        self.write(&format!("{folder}/model.safetensors.index.json"), &index);
    }

    pub(crate) fn write_samples(&self, file: &str, name: &str, shape: &[u64], values: &[f64]) {
        self.write_arrays(file, &[(name, shape, values)]);
    }

    /// Writes arrays as `numpy.savez` does, and renames the file into place.
    pub(crate) fn write_arrays(&self, file: &str, arrays: &[(&str, &[u64], &[f64])]) {
        let mut archive = zip::ZipWriter::new(fs::File::create(self.path("draft")).unwrap());
        for (name, shape, values) in arrays {
            archive
                .start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default())
                .unwrap();
            std::io::Write::write_all(&mut archive, &npy(shape, values)).unwrap();
        }
        archive.finish().unwrap();
        fs::rename(self.path("draft"), self.path(file)).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_reknit"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.env_remove("CLICOLOR_FORCE").env("PYTHONPATH", self.python_path());
        command
    }

    /// The package of this checkout, and the project's own `site-packages`.
    pub(crate) fn python_path(&self) -> OsString {
        let package =
            Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join("python");
        std::env::join_paths([package, self.path("site-packages")]).unwrap()
    }

    /// `convert.py` converts the model of `net.py`, which has one op.
    pub(crate) fn with_script() -> Project {
        let project = Project::empty();
        project.write("convert.py", SCRIPT);
        project.write("net.py", &net(1));
        project
    }

    /// [`Project::command`] after a line of the shell that sets limits.
    pub(crate) fn limited(&self, limits: &str, arguments: &str) -> Command {
        let mut command = Command::new("sh");
        command.arg("-c").arg(format!("{limits}; exec \"$0\" {arguments}"));
        command.arg(env!("CARGO_BIN_EXE_reknit")).current_dir(self.0.path());
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }
}

impl Run {
    pub(crate) fn of(command: &mut Command) -> Run {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { status: status.code().unwrap(), stdout, stderr }
    }

    pub(crate) fn events(&self) -> Vec<Value> {
        assert_eq!(self.stderr, "");
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A dense layer with a ReLU. Each op comes from a line of `net.py`, through a library.
pub(crate) const LAYER: &str = r#"!t = tensor<1x2xf32>
func.func @main(%x: !t) -> !t {
  %w = stablehlo.constant dense<[[1.0, 0.0], [-3.0, 6.0]]> : tensor<2x2xf32>
  %zero = stablehlo.constant dense<0.0> : !t
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (!t, tensor<2x2xf32>) -> !t loc(#dot)
  %1 = stablehlo.maximum %0, %zero : !t loc(#relu)
  return %1 : !t
}
#dot = loc(callsite("venv/site-packages/lib.py":1:1 at "net.py":2:5))
#relu = loc(callsite("venv/site-packages/lib.py":2:1 at "net.py":3:5))
"#;

/// Two layers. One channel of the first is so large that 8 bits lose the other, which alone counts.
pub(crate) const NETWORK: &str = r#"!t = tensor<1x2xf32>
!w = tensor<2x2xf32>
func.func @main(%x: !t) -> !t {
  %v = stablehlo.constant dense<[[100.0, 0.3], [90.0, -0.7]]> : !w
  %w = stablehlo.constant dense<[[0.0, 0.0], [1.0, -0.6]]> : !w
  %0 = stablehlo.dot_general %x, %v, contracting_dims = [1] x [0] : (!t, !w) -> !t loc("net/stem"("net.py":2:1))
  %1 = stablehlo.dot_general %0, %w, contracting_dims = [1] x [0] : (!t, !w) -> !t loc("net/head"("net.py":3:1))
  %2 = stablehlo.logistic %1 : !t loc("net/gate")
  return %2 : !t
}
"#;

/// A dense layer without its weights.
pub(crate) const APART: &str = r#"!t = tensor<1x2xf32>
func.func @main(%x: !t) -> !t {
  %w = stablehlo.constant dense_resource<"net.fc.weight"> : tensor<2x2xf32>
  %b = stablehlo.constant dense_resource<net.fc.bias> : !t
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (!t, tensor<2x2xf32>) -> !t
  %1 = stablehlo.add %0, %b : !t
  return %1 : !t
}
"#;

pub(crate) type Weight = (&'static str, &'static [usize], &'static [f64]);

/// Those of [`APART`], which 16 bits hold exactly.
pub(crate) const WEIGHTS: &[Weight] =
    &[("net.fc.weight", &[2, 2], &[1.0, 2.0, -3.0, 0.25]), ("net.fc.bias", &[1, 2], &[0.5, -1.0])];

/// [`APART`] with these weights in its text.
pub(crate) fn baked(weights: &[Weight]) -> String {
    weights.iter().fold(APART.replace('"', ""), |text, (name, _, values)| {
        let rows: Vec<_> = values.chunks(2).collect();
        text.replace(&format!("dense_resource<{name}>"), &format!("dense<{rows:?}>"))
    })
}

pub(crate) fn safetensors(dtype: Dtype, weights: &[Weight], notes: &[(&str, &str)]) -> Vec<u8> {
    let own = match dtype {
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        _ => DType::F32,
    };
    let tensors: Vec<_> =
        weights.iter().map(|it| Tensor::from_floats(own, it.1, it.2.to_vec())).collect();
    let views = weights.iter().zip(&tensors).map(|((name, shape, _), tensor)| {
        (name, TensorView::new(dtype, shape.to_vec(), tensor.stored_bytes()).unwrap())
    });
    let notes = notes.iter().map(|(key, note)| (key.to_string(), note.to_string()));
    safetensors::serialize(views, Some(notes.collect())).unwrap()
}

/// The shape and the values of one array of floats in an `.npz` file.
pub(crate) fn read_npz(path: &std::path::Path, name: &str) -> (Vec<u64>, Vec<f64>) {
    let mut archive = zip::ZipArchive::new(fs::File::open(path).unwrap()).unwrap();
    let array = npyz::NpyFile::new(archive.by_name(&format!("{name}.npy")).unwrap()).unwrap();
    (array.shape().to_vec(), array.into_vec::<f32>().unwrap().into_iter().map(f64::from).collect())
}

/// An array in NumPy's default type, as `numpy.save` writes it.
pub(crate) fn npy(shape: &[u64], values: &[f64]) -> Vec<u8> {
    use npyz::WriterBuilder;
    let (mut bytes, options) = (Vec::new(), npyz::WriteOptions::new().default_dtype().shape(shape));
    let mut array = options.writer(&mut bytes).begin_nd().unwrap();
    array.extend(values.iter().copied()).unwrap();
    array.finish().unwrap();
    bytes
}
