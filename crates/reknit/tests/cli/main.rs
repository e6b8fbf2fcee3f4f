//! The real binary, on a real file system.

mod build;
mod channels_last;
mod check;
mod config;
mod definitions;
mod expect;
#[cfg(target_os = "linux")]
mod faults;
mod files;
mod flatbuffers;
mod input_shapes;
mod inspect;
#[cfg(target_os = "linux")]
mod limits;
mod lsp;
#[cfg(unix)]
mod manual;
mod messages;
mod onnx;
mod opt;
mod outputs;
mod page;
mod project;
mod quantize;
mod released;
mod targets;
mod tensorflow;
mod torch;
// Only inotify tells when a writer closes a file; elsewhere the end of a save is a guess.
#[cfg(target_os = "linux")]
mod watch;
mod weights;
mod workspace;
