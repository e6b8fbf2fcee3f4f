//! `watch` on a Python script: runs it at each save, and is the compiler of its `reknit.convert`.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use camino::{Utf8Path, Utf8PathBuf};
use reknit_compiler::{Build, Diagnostic, Outdated, Severity};

use super::cannot_watch;
use crate::{
    checkpoint::CheckpointFiles,
    cli::{OPTIONS_OF_A_SCRIPT, WatchArgs, refuse},
    commands::{Failed, Outcome},
    findings::{Board, Findings},
    progress::Progress,
    report::{Reporter, Screen},
    saves::{Change, Saves},
    script::{Conversion, Script, Step, placed},
    served::{self, Request, Server},
    timings,
};

/// A script that goes on for longer after a conversion has that shown in the editor meanwhile.
const LINGERING: Duration = Duration::from_secs(1);

pub(super) fn run(WatchArgs { build, script }: WatchArgs) -> Outcome {
    if build.output.is_some() || build.write_recipe.is_some() {
        refuse("watch", OPTIONS_OF_A_SCRIPT);
    }
    if build.timings {
        timings::start();
    }
    let reporter =
        Reporter { input: build.input.to_string(), format: build.options.message_format };
    let script = reporter.or_report(Script::new(&build.input, script))?;
    let files = script.sources.all();
    let saves = Saves::watch(&files, None).map_err(|it| cannot_watch(&reporter.input, &it));
    let saves = reporter.or_report(saves)?;
    let (screen, board) = (Screen::new(reporter), Board::beside(&files[0]));
    let mut watch =
        Watch { script, saves, screen, board, servers: BTreeMap::new(), checkpoint: None };
    let mut changed = Vec::new();
    loop {
        watch.run(&changed)?;
        changed = watch.await_change();
    }
}

struct Watch {
    script: Script,
    saves: Saves,
    screen: Screen,
    board: Board,
    /// The compiler of each output, by the path that the script gives.
    servers: BTreeMap<Utf8PathBuf, Server>,
    /// The last that a conversion has named, whose shards are saved one by one.
    checkpoint: Option<CheckpointFiles>,
}

/// What one run has done so far.
struct Run {
    /// Of the run, or of what follows its last conversion.
    start: Instant,
    /// The last build of each conversion that has yet to end.
    builds: BTreeMap<Utf8PathBuf, Build>,
    /// The outputs of the conversions that have ended, and whether each got as far as the compiler.
    converted: BTreeMap<Utf8PathBuf, bool>,
    errors: Vec<Diagnostic>,
    /// Whether the editor has yet to hear of some of that.
    has_news: bool,
}

impl Watch {
    /// Fails only if Python cannot be started.
    fn run(&mut self, changed: &[String]) -> Outcome {
        let (builds, converted, errors) = Default::default();
        let mut run = Run { start: Instant::now(), builds, converted, errors, has_news: false };
        self.screen.running(changed);
        self.script.start();
        let mut errors = loop {
            match self.script.next() {
                Step::Compile(request) => self.compile(&request, &mut run),
                Step::Converted(conversion) => self.converted(conversion, &mut run),
                Step::Quiet if run.has_news && run.start.elapsed() > LINGERING => {
                    self.publish(&mut run)
                }
                Step::Quiet => {}
                Step::Finished(errors) => break errors,
                Step::Outdated => return Ok(()),
                Step::Unstarted(error) => {
                    self.screen.failed(vec![error], run.start.elapsed());
                    return Err(Failed);
                }
            }
        };
        if errors.is_empty() && run.converted.is_empty() {
            let message =
                "the script has ended without a call of `reknit.convert` in its own process";
            errors.push(Diagnostic::error(message));
        }
        let restless = self.script.sources.restless().map(|file| {
            Diagnostic::warning(format!(
                "{file} changes during every run, so the output may lack its last change"
            ))
        });
        self.screen.reporter.diagnostics(&restless.collect::<Vec<_>>());
        if !errors.is_empty() {
            run.errors.extend(errors.iter().cloned());
            self.screen.failed(errors, run.start.elapsed());
        } else if run.errors.is_empty() {
            self.servers.retain(|output, _| run.converted.contains_key(output));
            self.screen.retain(|output| run.converted.contains_key(output));
        } else {
            self.screen.left_stale(|output| !run.converted.contains_key(output));
        }
        self.publish(&mut run);
        let is_outdated = || self.script.sources.is_outdated();
        self.servers.values_mut().for_each(|it| it.prepare(&Progress::new(false, &is_outdated)));
        Ok(())
    }

    /// An outdated build gets no answer: its run is about to be killed.
    fn compile(&mut self, request: &Request, run: &mut Run) {
        let job = match request.job() {
            Ok(job) => job,
            Err(message) => return self.script.answer(&served::refusal(&message)),
        };
        self.script.sources.note_inputs(&job.model.files());
        self.checkpoint = job.model.checkpoint().and_then(|it| it.absolute());
        let output = job.output.path.clone();
        self.script.sources.note_written(output.clone());
        let server = self.servers.entry(output.clone()).or_default();
        let is_outdated = || self.script.sources.is_outdated();
        let progress = Progress::new(self.screen.reporter.shows_progress(), &is_outdated);
        let outcome = server.build(job, request.writes, &progress);
        drop(progress);
        if let Ok(build) = outcome {
            self.script.answer(&server.answer(&build));
            run.builds.insert(output, build);
        }
    }

    fn converted(
        &mut self,
        Conversion { output, mut stages, diagnostics }: Conversion,
        run: &mut Run,
    ) {
        let reporter = &self.screen.reporter;
        let diagnostics =
            placed(diagnostics, reporter.input.as_ref(), self.script.working_folder());
        let errors = diagnostics.iter().filter(|it| it.severity == Severity::Error);
        let errors: Vec<_> = errors.cloned().collect();
        let last = run.builds.remove(&output);
        run.converted.insert(output.clone(), last.is_some());
        let build = match last {
            Some(build) if errors.is_empty() => Build { diagnostics, ..build },
            _ => Build::failed(diagnostics),
        };
        let time = run.start.elapsed();
        let in_call: f64 = stages.iter().map(|(_, seconds)| seconds).sum();
        stages.insert(0, ("the script".to_owned(), (time.as_secs_f64() - in_call).max(0.0)));
        self.screen.converted(&build, &output, time, &stages);
        self.screen.reporter.timings(&timings::take());
        run.errors.extend(errors);
        (run.start, run.has_news) = (Instant::now(), true);
    }

    /// Tells the editor what the run has found.
    fn publish(&mut self, run: &mut Run) {
        run.has_news = false;
        if let Ok(findings) = self.findings(run) {
            self.board.publish(&findings);
        }
    }

    fn findings(&self, run: &Run) -> Result<Findings, Outdated> {
        let (sources, folder) = (&self.script.sources, self.script.working_folder());
        let mut findings = Findings::of_errors(&run.errors, &self.screen.reporter.input, folder);
        let (code, is_outdated) = (sources.code(), || sources.is_outdated());
        let locate = |file: &str| code.get(Utf8Path::new(file)).cloned();
        let compiled = run.converted.iter().filter(|(_, is_compiled)| **is_compiled);
        for compiler in compiled.filter_map(|(output, _)| self.servers.get(output)?.compiler()) {
            findings.add(compiler, &locate, &Progress::new(false, &is_outdated))?;
        }
        Ok(findings)
    }

    /// Waits until a file that the last run read is saved, and gives the names of all that are.
    fn await_change(&mut self) -> Vec<String> {
        let (sources, saves) = (&self.script.sources, &mut self.saves);
        saves.switch_to(&sources.all(), self.checkpoint.as_ref());
        // The save may have come before the file was watched.
        if !sources.changed().is_empty() && !saves.is_outdated()() {
            saves.stir();
        }
        loop {
            match saves.next() {
                Change::Saved | Change::Removed => {}
                Change::SavedBesideWriter => {
                    let changed = sources.changed();
                    let code = Vec::from_iter(sources.code());
                    if code.iter().any(|file| changed.contains(&file.as_path())) {
                        saves.wait_only_for(&code);
                    }
                    continue;
                }
                Change::Stalled(stall) => {
                    self.screen.reporter.diagnostics(&[Diagnostic::warning(stall.to_string())]);
                    continue;
                }
            }
            let (changed, folder) = (sources.changed(), self.script.working_folder());
            if !changed.is_empty() && (sources.is_outdated() || !saves.awaits_shards()) {
                let name = |path: &Utf8Path| path.strip_prefix(folder).unwrap_or(path).to_string();
                return changed.into_iter().map(name).collect();
            }
        }
    }
}
