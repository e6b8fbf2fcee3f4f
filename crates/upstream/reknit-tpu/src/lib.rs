//! TensorFlow's passes that divide a program between a TPU and its host.

mod embedding;
mod fault;
mod outside;
mod scope;
mod space_to_depth;

use reknit_rewrite::{Action, Pass};

pub static PASSES: &[&Pass] =
    &[&EXTRACT_OUTSIDE, &SEQUENCE_EMBEDDINGS, &PIPELINE_EMBEDDINGS, &SPACE_TO_DEPTH];

static EXTRACT_OUTSIDE: Pass = Pass {
    name: "tf-extract-outside-compilation",
    summary: "Moves the marked ops of a cluster to its host, which runs beside it and exchanges tensors with it.",
    action: Action::Custom(outside::run),
    steps: &[outside::EXTRACT],
    ..Pass::PLAIN
};

static SEQUENCE_EMBEDDINGS: Pass = Pass {
    name: "tf-embedding-sequencing",
    summary: "Cuts a training step into functions for the host, the lookups, the dense layers and the updates.",
    action: Action::Module(embedding::sequence::run),
    steps: &[embedding::sequence::SEQUENCE],
    ..Pass::PLAIN
};

static PIPELINE_EMBEDDINGS: Pass = Pass {
    name: "tf-embedding-pipelining",
    summary: "Staggers the steps of a training loop, so that lookups and updates run beside the dense layers.",
    action: Action::Module(embedding::pipeline::run),
    // A lookup does not see the update of the step before it.
    is_lossy: true,
    steps: &[embedding::pipeline::PIPELINE],
    ..Pass::PLAIN
};

static SPACE_TO_DEPTH: Pass = Pass {
    name: "tf-tpu-space-to-depth-pass",
    summary: "Lets the host move blocks of pixels into the channels, for a TPU's first strided convolution.",
    action: Action::Module(space_to_depth::run),
    steps: &[space_to_depth::DEEPEN],
    ..Pass::PLAIN
};
