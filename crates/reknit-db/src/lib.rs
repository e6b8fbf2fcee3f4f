//! The salsa database: inputs, queries and the constant store.
//!
//! There is one pipeline. A cold build is just the first revision of a [`Compiler`], so a rebuild
//! gives the same bytes by construction, as long as every query is a pure function of its reads.

mod checkpoint;
mod compiler;
mod database;
mod diagnostic;
mod diff;
mod explain;
mod export;
mod input_shapes;
mod load;
mod observer;
mod opt;
mod plan;
mod quantize;
mod queries;
mod run;
mod settings;
mod stages;
mod store;
mod target;
mod tensorflow;
mod trace;
mod verify;

pub use reknit_runtimes::Target;
pub use reknit_tflite::LeastRuntime;

pub use reknit_ir::{Frame, Printing};
pub use reknit_quantize::{Method, Precision};
pub use reknit_rewrite::{Schedule, suggestion};

pub use crate::{
    checkpoint::{Checkpoint, CheckpointScope},
    compiler::{Build, Compiler, Work},
    database::PassRun,
    diagnostic::{Diagnostic, Place, Remark, Severity},
    diff::{Change, Difference, Snapshot},
    explain::{
        Explanation, Firing, Graph, GraphNode, LayerError, OutputOp, Role, Subject, Survey,
        tensor_ops,
    },
    export::{Format, Output},
    input_shapes::InputShape,
    load::{read_range, read_text, refuse_stand_in},
    observer::{Observer, Outdated, Phase},
    opt::{Printed, ScheduleRun},
    quantize::{Quantization, Quantized, RecipeFile, Samples},
    run::{Arrays, Call},
    settings::Settings,
    tensorflow::{Definitions, TfOps},
    verify::{Check, Verification},
};
