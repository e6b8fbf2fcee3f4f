//! The application above the database: it loads a model, schedules its passes, calibrates and exports
//! it, and explains, runs, verifies and compares it. It reports in data, and prints nothing.

mod channels_last;
mod checkpoint;
mod compiler;
mod definitions;
mod diagnostic;
mod diff;
mod expect;
mod explain;
mod export;
mod frontend;
mod input_shapes;
pub mod link;
mod load;
mod opt;
mod quantize;
mod run;
mod schedule;
mod settings;
mod stages;
mod verify;

pub use reknit_db::{Contents, Observer, Outdated, PassRun, Phase};
pub use reknit_ir::{Frame, LIBRARY_FOLDERS, Printing};
pub use reknit_quantize::{Method, Precision};
pub use reknit_rewrite::{PassList, segment::SegmentSize, suggestion};
pub use reknit_runtimes::Target;
pub use reknit_tflite::{LeastRuntime, Piece};

pub use crate::{
    checkpoint::{Checkpoint, CheckpointScope},
    compiler::{Build, Compiler, Work},
    definitions::Definitions,
    diagnostic::{Diagnostic, Place, Remark, Severity},
    diff::{Change, Difference, Snapshot},
    expect::Expected,
    explain::{
        Explanation, Firing, Graph, GraphNode, LayerError, OutputOp, Role, SlowOp, Subject, Survey,
        tensor_ops,
    },
    export::{Format, MaxHeld, Output, bytes_of},
    input_shapes::InputShape,
    load::{read_range, read_text, refuse_stand_in},
    opt::{Printed, ScheduleRun},
    quantize::{Drift, Quantization, Quantized, RecipeFile, Samples, Widened},
    run::{Arrays, Call},
    schedule::{Schedule, schedule},
    settings::{Settings, TfOps},
    stages::PrintedStage,
    verify::{Check, Verification},
};
pub use reknit_db::Saved;
