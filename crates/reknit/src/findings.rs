//! What a running `watch` has found on the lines of a script, for the language server to show.
//!
//! It is a file in the `__pycache__` beside the script, which version control ignores already. The
//! `watch` holds a lock on it, so a file without one is left over, and is never shown.

use std::{
    fs::{self, File, TryLockError},
    io::{self, BufReader, Write},
};

use camino::{Utf8Path, Utf8PathBuf};
use reknit_compiler::{Compiler, Diagnostic, Observer, Outdated};
use reknit_ide::{Level, ProgramNote, Remarks};
use same_file::Handle;
use serde::{Deserialize, Serialize};

const FOLDER: &str = "__pycache__";
const ENDING: &str = ".reknit.json";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub(crate) notes: Vec<ProgramNote>,
    /// A file, a line, and Markdown about it.
    pub(crate) hovers: Vec<(Utf8PathBuf, u32, String)>,
}

impl Findings {
    /// An error without a file is one of `script`. Paths start from `folder`.
    pub(crate) fn of_errors(errors: &[Diagnostic], script: &str, folder: &Utf8Path) -> Findings {
        let note = |error: &Diagnostic| ProgramNote {
            path: folder.join(error.place.as_ref().and(error.file.as_deref()).unwrap_or(script)),
            line: error.place.as_ref().map_or(1, |place| place.position.line as u32),
            level: Level::Error,
            rule: error.rule.clone(),
            message: error.message.clone(),
            shown_for: Remarks::None..=Remarks::All,
        };
        Findings { notes: errors.iter().map(note).collect(), hovers: Vec::new() }
    }

    /// Adds all but the errors of a model. `locate` finds a file of a `loc`, if it is the user's own.
    pub(crate) fn add(
        &mut self,
        compiler: &Compiler,
        locate: &dyn Fn(&str) -> Option<Utf8PathBuf>,
        observer: &dyn Observer,
    ) -> Result<(), Outdated> {
        let Some(survey) = compiler.survey(observer)? else { return Ok(()) };
        let notes = reknit_ide::program_notes(compiler, &survey, locate, observer)?;
        self.notes.extend(notes.into_iter().filter(|note| note.level != Level::Error));
        self.hovers.extend(reknit_ide::program_hovers(compiler, &survey, locate, observer)?);
        Ok(())
    }

    pub(crate) fn is_file(path: &Utf8Path) -> bool {
        path.as_str().ends_with(ENDING) && path.parent().is_some_and(|it| it.ends_with(FOLDER))
    }

    /// Those of a `watch` that still runs, and the file, which cannot be locked until they are outdated.
    pub(crate) fn read(path: &Utf8Path) -> Option<(Findings, Handle)> {
        // To open a pipe would be to wait for its writer.
        let file = File::open(path.is_file().then_some(path)?).ok()?;
        let Err(TryLockError::WouldBlock) = file.try_lock() else { return None };
        Some((serde_json::from_reader(BufReader::new(&file)).ok()?, Handle::from_file(file).ok()?))
    }
}

/// Where a `watch` puts up its findings.
pub(crate) struct Board {
    path: Utf8PathBuf,
    locked: Option<File>,
}

impl Board {
    pub(crate) fn beside(script: &Utf8Path) -> Board {
        let name = format!("{}{ENDING}", script.file_stem().unwrap_or_default());
        Board { path: script.with_file_name(FOLDER).join(name), locked: None }
    }

    /// In a folder that cannot be written to, only the editor misses them.
    pub(crate) fn publish(&mut self, findings: &Findings) {
        self.locked = self.write(findings).ok();
    }

    fn write(&self, findings: &Findings) -> io::Result<File> {
        let folder = self.path.parent().expect("it was made with one");
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(findings)?)?;
        draft.as_file().lock_shared()?;
        Ok(draft.persist(&self.path)?)
    }
}
