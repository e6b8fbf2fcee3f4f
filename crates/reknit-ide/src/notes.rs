//! Errors and remarks, placed both in the model and in the program that exported it.

use std::hash::Hash;

use camino::Utf8PathBuf;
use reknit_compiler::{
    Compiler, Diagnostic, Firing, Observer, Outdated, PassList, Remark, Severity, Survey,
};
use reknit_ir::Frame;
use reknit_syntax::TextRange;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::{
    Document,
    wording::{briefly, counted, grouped, percent, times},
};

/// Eight bits cost most ops about a hundredth.
const LARGE_OWN_ERROR: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Level {
    Error,
    Warning,
    /// By an analysis.
    Found,
    Blocked,
    Fired,
}

/// Which remarks to give. Each choice includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Remarks {
    None,
    Blocked,
    /// The rules that fused or cancelled ops.
    Fusions,
    All,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Verbosity {
    pub remarks: Remarks,
    /// At how many places a rule may be remarked on. The last of them counts the rest.
    pub repeats: usize,
}

impl Default for Verbosity {
    fn default() -> Verbosity {
        Verbosity { remarks: Remarks::Fusions, repeats: 20 }
    }
}

/// A line of a file in the workspace.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    pub path: Utf8PathBuf,
    /// As the model names it.
    pub frame: Frame,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note<Place> {
    pub level: Level,
    pub rule: Option<String>,
    pub message: String,
    pub place: Place,
    /// The op in the model, and then the calls that it was inlined through.
    pub ops: Vec<TextRange>,
}

#[derive(Debug, Default)]
pub struct Notes {
    pub in_model: Vec<Note<TextRange>>,
    pub in_program: Vec<Note<SourceLine>>,
}

/// Something to say of one op.
pub(crate) struct Finding {
    level: Level,
    rule: Option<String>,
    text: Text,
    ops: Vec<TextRange>,
    origin: Vec<Frame>,
}

enum Text {
    Ready(String),
    /// It takes a search to tell what came of a step, so that waits until the step is to be shown.
    Outcome(Firing),
}

impl Document {
    /// The errors of syntax and of the verifier. They take no pass, so they can be shown first.
    pub fn errors(&self) -> Vec<Note<TextRange>> {
        let errors = match self.schedule {
            Some(_) => self.compiler.fatal_errors(),
            None => self.compiler.source_errors(),
        };
        let findings: Vec<_> = errors.into_iter().map(Finding::from).collect();
        placed(&findings, None, usize::MAX, Finding::in_model)
    }

    /// All else that there is to say. `locate` finds a file of a `loc`, if it is the user's own.
    pub fn notes(
        &self,
        verbosity: Verbosity,
        locate: &dyn Fn(&str) -> Option<Utf8PathBuf>,
        observer: &dyn Observer,
    ) -> Result<Notes, Outdated> {
        let (findings, survey) = match &self.schedule {
            Some(schedule) => (self.of_schedule(schedule, verbosity, observer)?, None),
            None => match self.compiler.survey(observer)? {
                Some(survey) => {
                    (of_build(&self.compiler, &survey, verbosity, observer)?, Some(survey))
                }
                None => return Ok(Notes::default()),
            },
        };
        Ok(Notes {
            in_model: placed(&findings, survey.as_ref(), verbosity.repeats, Finding::in_model),
            in_program: in_program(&findings, survey.as_ref(), verbosity, locate),
        })
    }

    /// Whoever names the passes wants to see all that they do, and not only their fusions.
    fn of_schedule(
        &self,
        schedule: &PassList,
        verbosity: Verbosity,
        observer: &dyn Observer,
    ) -> Result<Vec<Finding>, Outdated> {
        let run = self.compiler.run_schedule(schedule, observer)?;
        let remarks = run.remarks().into_iter().filter_map(|remark| {
            let (least, text) = match &remark.blocked {
                Some(reason) => (Remarks::Blocked, format!("not applied: {reason}")),
                None => (Remarks::Fusions, format!("applied by `{}`", remark.pass)),
            };
            (verbosity.remarks >= least).then(|| Finding::of(Text::Ready(text), remark))
        });
        Ok(run.diagnostics.into_iter().map(Finding::from).chain(remarks).collect())
    }
}

pub(crate) fn of_build(
    compiler: &Compiler,
    survey: &Survey<'_>,
    verbosity: Verbosity,
    observer: &dyn Observer,
) -> Result<Vec<Finding>, Outdated> {
    let mut findings: Vec<_> = survey.diagnostics().into_iter().map(Finding::from).collect();
    let worst = survey.layer_errors().into_iter().take(verbosity.repeats);
    findings.extend(worst.filter(|it| it.error >= LARGE_OWN_ERROR).map(|it| {
        let message = format!(
            "quantization puts `{}` off by {}, even on exact inputs",
            it.kind,
            percent(it.error)
        );
        Finding::from(Diagnostic { severity: Severity::Warning, message, ..it.place })
    }));
    Outdated::check(observer)?;
    if verbosity.remarks >= Remarks::Blocked {
        // A rule that keeps an op from being converted has had its say in that error.
        let told: FxHashSet<_> =
            findings.iter().map(|it| (it.rule.clone(), it.ops.clone())).collect();
        findings.extend(survey.slow_ops().into_iter().map(|op| {
            let message = format!("`{}` runs outside the fast path: {}", op.kind, op.place.message);
            Finding { level: Level::Blocked, ..Diagnostic { message, ..op.place }.into() }
        }));
        let disabled = &compiler.settings.disabled_rules;
        for remark in survey.blocked() {
            let is_told = told.contains(&(Some(remark.rule.clone()), remark.ranges.clone()));
            if !is_told && disabled.iter().all(|rule| rule.to_string() != remark.rule) {
                let reason = remark.blocked.as_deref().unwrap_or_default();
                findings.push(Finding::of(Text::Ready(format!("not applied: {reason}")), remark));
            }
        }
    }
    for firing in survey.firings() {
        if verbosity.remarks >= if firing.saves_ops { Remarks::Fusions } else { Remarks::All } {
            Outdated::check(observer)?;
            findings
                .extend(survey.remark(firing).map(|it| Finding::of(Text::Outcome(*firing), it)));
        }
    }
    Ok(findings)
}

/// Places each finding at the innermost of its lines that `locate` finds.
pub(crate) fn in_program(
    findings: &[Finding],
    survey: Option<&Survey<'_>>,
    verbosity: Verbosity,
    locate: &dyn Fn(&str) -> Option<Utf8PathBuf>,
) -> Vec<Note<SourceLine>> {
    let mut paths = FxHashMap::default();
    let line_of = |finding: &Finding| {
        finding.origin.iter().find_map(|frame| {
            let path = paths.entry(frame.file.clone()).or_insert_with(|| locate(&frame.file));
            Some(SourceLine { path: path.clone()?, frame: frame.clone() })
        })
    };
    placed(findings, survey, verbosity.repeats, line_of)
}

impl From<Diagnostic> for Finding {
    fn from(
        Diagnostic { severity, message, rule, file, place, calls, origin }: Diagnostic,
    ) -> Finding {
        let level = match severity {
            Severity::Error => Level::Error,
            Severity::Warning => Level::Warning,
            Severity::Remark => Level::Found,
        };
        let (message, place) = match (file, place) {
            (Some(file), Some(at)) => (format!("{file}:{}: {message}", at.position.line), None),
            (_, place) => (message, place),
        };
        let ops = place.iter().chain(&calls).map(|place| place.range).collect();
        Finding { level, rule, text: Text::Ready(message), ops, origin }
    }
}

impl Finding {
    fn of(text: Text, Remark { rule, blocked, ranges, origin, .. }: Remark) -> Finding {
        let level = if blocked.is_some() { Level::Blocked } else { Level::Fired };
        Finding { level, rule: Some(rule), text, ops: ranges, origin }
    }

    fn in_model(&self) -> Option<TextRange> {
        Some(self.ops.first().copied().unwrap_or_default())
    }

    fn ready_text(&self) -> Option<&str> {
        match &self.text {
            Text::Ready(text) => Some(text),
            Text::Outcome(_) => None,
        }
    }

    fn message(&self, survey: Option<&Survey<'_>>) -> String {
        let (Text::Outcome(firing), Some(survey)) = (&self.text, survey) else {
            return self.ready_text().unwrap_or_default().to_owned();
        };
        match briefly(&survey.outcome(firing)) {
            Some(ops) if firing.saves_ops => format!("fused into {ops}"),
            Some(ops) => format!("became {ops}"),
            None => "cancelled out".to_owned(),
        }
    }
}

/// One note for all that say the same at one place, and only so many for the remarks of one rule.
fn placed<Place: Clone + Eq + Hash>(
    findings: &[Finding],
    survey: Option<&Survey<'_>>,
    repeats: usize,
    mut place_of: impl FnMut(&Finding) -> Option<Place>,
) -> Vec<Note<Place>> {
    let mut findings: Vec<_> = findings.iter().filter_map(|it| Some((place_of(it)?, it))).collect();
    findings.sort_by_key(|(_, it)| (it.level, it.ops.last().map(|op| op.start())));
    let groups =
        grouped(findings, |&(ref place, it)| (place.clone(), it.level, &it.rule, it.ready_text()));
    let totals: FxHashMap<_, _> =
        grouped(groups.iter().map(|((_, it), _)| (it.level, &it.rule)), |key| *key)
            .into_iter()
            .collect();
    let mut shown = FxHashMap::<_, usize>::default();
    let mut notes = Vec::new();
    for ((place, finding), count) in groups.iter().cloned() {
        let Finding { level, rule, ops, .. } = finding;
        let shown = shown.entry((*level, rule)).or_default();
        let limit = if *level >= Level::Blocked { repeats.max(1) } else { usize::MAX };
        if *shown == limit {
            continue;
        }
        *shown += 1;
        let mut message = times(count) + &finding.message(survey);
        if let (true, more @ 1..) = (*shown == limit, totals[&(*level, rule)] - *shown) {
            message +=
                &format!(" (and likewise at {})", counted(more, "more place", "more places"));
        }
        notes.push(Note { level: *level, rule: rule.clone(), message, place, ops: ops.clone() });
    }
    notes
}
