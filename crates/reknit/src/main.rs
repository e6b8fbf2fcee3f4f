//! The command line: arguments, files, the watcher, and what is shown.

mod cli;
mod job;
mod opt;
mod output;
mod progress;
mod report;
mod saves;
mod watch;

use std::process::ExitCode;

use clap::Parser;

use crate::{
    cli::{Cli, Command},
    job::Job,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each level of calls in a model is several levels of queries. The pages are touched only if used.
const STACK_SIZE: usize = 256 << 20;

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let worker = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(|| match command {
        Command::Build(options) => build(Job::new(options.checked("build"))),
        Command::Watch(options) => watch::run(Job::new(options.checked("watch"))),
        Command::Opt { words } => opt::run(words),
    });
    worker.ok().and_then(|worker| worker.join().ok()).unwrap_or(ExitCode::FAILURE)
}

fn build(mut job: Job) -> ExitCode {
    let is_built = job.run(&|| false).is_ok_and(|is_built| is_built);
    // The system frees the memory far faster than the destructors would.
    std::mem::forget(job);
    if is_built { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
