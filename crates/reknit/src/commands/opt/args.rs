//! The arguments of `opt`. Any pass is a flag, with one dash or two, which clap cannot express.

use reknit_compiler::{PassList, Printing, suggestion};
use reknit_opt::{parse_pass, parse_pipeline, passes};

#[derive(Default)]
pub(crate) struct Args {
    /// None for standard input.
    pub(crate) input: Option<String>,
    /// None for standard output.
    pub(super) output: Option<String>,
    pub(crate) schedule: PassList,
    pub(crate) printing: Printing,
    pub(crate) splits_input: bool,
    pub(crate) verifies_diagnostics: bool,
}

/// A switch's name, its help, and what it sets.
type Switch = (&'static str, &'static str, fn(&mut Args, bool));

const SWITCHES: &[Switch] = &[
    ("split-input-file", "Takes each part between `// -----` lines by itself.", |args, on| {
        args.splits_input = on
    }),
    ("verify-diagnostics", "Compares diagnostics with the `expected-…` comments.", |args, on| {
        args.verifies_diagnostics = on
    }),
    ("mlir-print-op-generic", "Prints every op in the generic form.", |args, on| {
        args.printing.generic = on
    }),
    ("mlir-print-debuginfo", "Prints locations.", |args, on| args.printing.locations = on),
    ("mlir-print-local-scope", "Prints locations in place, without aliases.", |args, on| {
        args.printing.local_scope = on
    }),
];

/// Upstream's switches that change nothing here.
const IGNORED: &[&str] = &["allow-unregistered-dialect", "mlir-disable-threading", "verify-each"];

impl Args {
    pub(crate) fn parse(words: Vec<String>) -> Result<Args, String> {
        let (mut args, mut words, mut has_input) = (Args::default(), words.into_iter(), false);
        while let Some(word) = words.next() {
            let flag = word.strip_prefix("--").or(word.strip_prefix('-'));
            let Some(flag) = flag.filter(|flag| !flag.is_empty()) else {
                if std::mem::replace(&mut has_input, true) {
                    return Err(format!("`{word}` is a second input; a pass starts with a dash"));
                }
                args.input = Some(word).filter(|path| path != "-");
                continue;
            };
            let (name, given) = flag.split_once('=').map_or((flag, None), |it| (it.0, Some(it.1)));
            let mut value = || {
                let value = given.map(str::to_owned).or_else(|| words.next());
                value.ok_or_else(|| format!("`-{name}` needs a value"))
            };
            match name {
                "o" => args.output = Some(value()?).filter(|path| path != "-"),
                "pass-pipeline" => args.schedule.extend(parse_pipeline(&value()?)?),
                "mlir-elide-elementsattrs-if-larger" => {
                    let limit = value()?.parse().map_err(|_| format!("`-{name}` needs a count"))?;
                    args.printing.elide_above = Some(limit);
                }
                _ if IGNORED.contains(&name) => {}
                _ => args.switch_or_pass(name, given)?,
            }
        }
        Ok(args)
    }

    fn switch_or_pass(&mut self, name: &str, value: Option<&str>) -> Result<(), String> {
        if passes().any(|pass| pass.name == name) {
            self.schedule.extend(parse_pass(name, value.unwrap_or_default())?);
            return Ok(());
        }
        let Some((.., set)) = SWITCHES.iter().find(|switch| switch.0 == name) else {
            let flags = SWITCHES.iter().map(|switch| switch.0).chain(["pass-pipeline"]);
            let hint = suggestion(name, passes().map(|pass| pass.name).chain(flags));
            return Err(format!("there is no pass or option `{name}`{hint}"));
        };
        match value {
            None | Some("true" | "1") => set(self, true),
            Some("false" | "0") => set(self, false),
            Some(_) => return Err(format!("`-{name}` must be `true` or `false`")),
        }
        Ok(())
    }
}

pub(crate) fn help() -> String {
    let entry = |flag: &str, text: &str| format!("  {flag:<42} {text}\n");
    let mut help = "Run single passes, and print the IR\n\n\
        Usage: reknit opt [PASS]... [IN]\n\n\
        IN is MLIR text or a .tflite file; by default, standard input. Flags take one dash or two.\n\
        A pass takes its options as -pass=\"key=value key=value\".\n\n\
        Example:\n  reknit opt model.mlir -inline -tfl-legalize-hlo -tfl-optimize\n\n\
        Options:\n"
        .to_owned();
    help += &entry("-o <OUT>", "Writes to a file.");
    help += &entry("--pass-pipeline=<TEXT>", "Runs `builtin.module(a, b{key=value})`.");
    help.extend(SWITCHES.iter().map(|(name, text, _)| entry(&format!("--{name}"), text)));
    help += &entry("--mlir-elide-elementsattrs-if-larger=<N>", "Leaves out larger constants.");
    help += "\nPasses:\n";
    let mut passes: Vec<_> = passes().collect();
    passes.sort_by_key(|pass| pass.name);
    for pass in passes {
        help += &entry(&format!("--{}", pass.name), pass.summary);
        for option in pass.options {
            help += &entry(&format!("    {}={}", option.name, option.default), option.summary);
        }
    }
    help
}
