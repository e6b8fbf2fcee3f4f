//! The command line: arguments, files, the watcher, and what is shown.

mod allocator;
mod checkpoint;
mod cli;
mod commands;
mod config;
mod findings;
mod job;
mod lsp;
mod model;
mod npz;
mod output;
mod progress;
mod report;
mod saves;
mod script;
mod served;
mod shelf;
mod timings;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Cli, Command};

#[global_allocator]
static ALLOCATOR: allocator::Allocator = allocator::Allocator;

/// Each level of calls in a model is several levels of queries. The pages are touched only if used.
const STACK_SIZE: usize = 256 << 20;

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let worker = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(|| run(command));
    worker.ok().and_then(|worker| worker.join().ok()).unwrap_or(ExitCode::FAILURE)
}

fn run(command: Command) -> ExitCode {
    let outcome = match command {
        Command::Build(args) => commands::build::run(args),
        Command::Watch(args) => commands::watch::run(args),
        Command::Check(args) => commands::check::run(args),
        Command::Explain(args) => commands::explain::run(args),
        Command::Run(args) => commands::run::run(args),
        Command::Verify(args) => commands::verify::run(args),
        Command::Diff(args) => return commands::diff::run(args),
        Command::Link { plan } => commands::link::run(&plan),
        Command::Serve => commands::serve::run(),
        Command::Lsp { .. } => lsp::run(),
        Command::Completions { shell } => report::print(&cli::completions(shell)),
        Command::Opt { words } => return commands::opt::run(words),
    };
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
