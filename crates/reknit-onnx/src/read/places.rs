//! Where each node is in the user's program: its name, and its lines where the exporter wrote them.

use reknit_ir::{Frame, LocationId, Locations};

use super::proto::Node;

/// `prefix` names the calls of functions that the node lies within.
pub(super) fn locate(locations: &mut Locations, prefix: &str, node: &Node) -> LocationId {
    let trace = node.metadata.iter().find(|entry| entry.key == "pkg.torch.onnx.stack_trace");
    let frames = match trace {
        Some(trace) => Frame::of_traceback(&String::from_utf8_lossy(&trace.value)),
        None => {
            String::from_utf8_lossy(&node.description).lines().rev().filter_map(frame).collect()
        }
    };
    locations.add_layer(vec![format!("{prefix}{}", node.label()).into()], frames)
}

/// Reads `net.py(7): forward`, which PyTorch's older exporter writes from the innermost call outwards.
fn frame(line: &str) -> Option<Frame> {
    let (file, line) = line.rsplit_once("): ")?.0.rsplit_once('(')?;
    Some(Frame { file: file.into(), line: line.parse().ok()? })
}

impl Node {
    /// Its name, or else that of its first output.
    pub(super) fn label(&self) -> &str {
        let mut names = [&self.name].into_iter().chain(&self.outputs);
        names.find(|name| !name.is_empty()).unwrap_or(&self.op)
    }
}
