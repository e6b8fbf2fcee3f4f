//! `reknit opt`: single passes, behind the command line of MLIR's `opt` tools.

mod args;
mod expected;

use std::{
    fs,
    io::{self, Read, Write},
    panic::{self, AssertUnwindSafe},
    process::ExitCode,
};

use camino::Utf8Path;
use reknit_compiler::{Compiler, Diagnostic, Printed, Severity, read_text};

pub(crate) use self::args::{Args, help};
use crate::{
    cli, output,
    report::{self, describe},
};

/// The line between the modules of one file.
pub(crate) const SPLIT: &str = "// -----";

pub(crate) fn run(words: Vec<String>) -> ExitCode {
    if words.iter().any(|word| ["-h", "-help", "--help"].contains(&word.as_str())) {
        return report::print(&help()).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let args = Args::parse(words).unwrap_or_else(|message| cli::refuse("opt", &message));
    let name = args.input.as_deref().unwrap_or("<stdin>");
    let said = process(&args, name).unwrap_or_else(|message| vec![Diagnostic::error(message)]);
    for diagnostic in &said {
        _ = writeln!(anstream::stderr(), "{}", report::human::diagnostic(name, diagnostic));
    }
    if has_error(&said) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn has_error(diagnostics: &[Diagnostic]) -> bool {
    diagnostics.iter().any(|it| it.severity == Severity::Error)
}

/// Writes the output, and gives all that there is to say of the input.
fn process(args: &Args, name: &str) -> Result<Vec<Diagnostic>, String> {
    let unreadable = |error| format!("cannot read {name}: {}", describe(&error));
    let stdin = || {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = args.input.as_ref().map_or_else(stdin, fs::read).map_err(unreadable)?;
    // What is not text is one chunk without comments, and the compiler tells what it is.
    let (binary, text) = match read_text(&*bytes) {
        Ok(text) => (Vec::new(), text),
        Err(_) => (bytes, String::new()),
    };
    let (mut outputs, mut said, mut lines_before) = (Vec::new(), Vec::new(), 0);
    for chunk in if args.splits_input { chunks(&text) } else { vec![&*text] } {
        let mut compiler = Compiler::default();
        // Empty lines in place of the earlier chunks keep the line numbers those of the file.
        let padded = io::repeat(b'\n').take(lines_before as u64).chain(chunk.as_bytes());
        compiler.load(binary.chain(padded)).map_err(unreadable)?;
        spare_model(args, &compiler).unwrap_or_else(|message| cli::refuse("opt", &message));
        let run = AssertUnwindSafe(|| compiler.opt(&args.schedule, args.printing, name));
        let Printed { text, remains, diagnostics: mut found } = panic::catch_unwind(run)
            .map_err(|_| "reknit failed on this input, which is a fault in reknit")?;
        if args.verifies_diagnostics {
            found = expected::mismatches(chunk, lines_before, found);
        }
        // An error that was expected fails nothing.
        let output = text.or(remains.filter(|_| !has_error(&found)));
        outputs.push(output.map_or(String::new(), |it| it + "\n"));
        said.append(&mut found);
        lines_before += chunk.matches('\n').count();
    }
    let output = outputs.join(&format!("{SPLIT}\n"));
    let written = match &args.output {
        Some(_) if has_error(&said) => Ok(()),
        Some(path) => output::replace(path.as_ref(), |file| file.write_all(output.as_bytes())),
        None => io::stdout().write_all(output.as_bytes()),
    };
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            let path = args.output.as_deref().unwrap_or("the output");
            Err(format!("cannot write {path}: {}", describe(&error)))
        }
        _ => Ok(said),
    }
}

/// Fails if the printed IR would take the place of a model that it cannot stand for.
fn spare_model(args: &Args, compiler: &Compiler) -> Result<(), String> {
    let Some(output) = args.output.as_deref().map(Utf8Path::new) else { return Ok(()) };
    if output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tflite")) {
        return Err("`opt` writes MLIR text; `reknit build` writes .tflite files".to_owned());
    }
    if compiler.is_flatbuffer() || args.printing.elide_above.is_some() {
        let input = args.input.as_deref().unwrap_or(output::STANDARD_INPUT);
        return output::spare(&[input.into()], output);
    }
    Ok(())
}

/// The text, cut after each line that is just [`SPLIT`].
pub(crate) fn chunks(text: &str) -> Vec<&str> {
    let (mut chunks, mut start, mut end) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        end += line.len();
        if line.trim() == SPLIT {
            chunks.push(&text[std::mem::replace(&mut start, end)..end]);
        }
    }
    chunks.push(&text[start..]);
    chunks
}
