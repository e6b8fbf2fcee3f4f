//! The models that the server knows, open or only on disk, and the work that each still needs.

use std::time::{Duration, Instant};

use camino::{Utf8Path, Utf8PathBuf};
use gen_lsp_types::Uri;
use reknit_compiler::{Diagnostic, Observer, Outdated, Settings};
use reknit_ide::{Document, Encoding, Level, Note, Notes, TextRange};

use super::{
    Server,
    pipelines::Pipeline,
    places::{Key, Ruler, uri_of},
    workspace,
};
use crate::{
    config::{self, Config},
    findings::Findings,
    output,
    progress::Progress,
    shelf::Shelf,
};

/// Of the models that a folder holds when it is first seen, only the newest are read.
const MAX_FOUND: usize = 16;
/// So many closed models stay in memory, weights and all, ready for their next export.
const MAX_KEPT: usize = 4;
/// The remarks on a smaller file are ready before anyone could see the old ones go.
const SMALL: u64 = 64 << 10;

pub(super) struct Model {
    pub(super) uri: Uri,
    /// None unless it is open.
    pub(super) version: Option<i32>,
    pub(super) document: Document,
    pub(super) pipeline: Pipeline,
    task: Option<(Task, Instant)>,
    changed: Instant,
    /// Its `reknit.toml`, and the files which that names.
    files: Vec<Utf8PathBuf>,
    /// What is wrong with those. It has the last good settings meanwhile.
    pub(super) config_errors: Vec<Diagnostic>,
    /// Whether the editor shows any error of syntax or of the verifier in it.
    shows_errors: bool,
    /// What it has to say of other files.
    pub(super) elsewhere: Vec<(Utf8PathBuf, gen_lsp_types::Diagnostic)>,
}

/// Each is followed by those after it that apply.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Task {
    Read,
    FindErrors,
    RunPasses,
}

impl Model {
    pub(super) fn due(&self) -> Option<Instant> {
        self.task.map(|(_, due)| due)
    }

    pub(super) fn schedule(&mut self, task: Task, delay: Duration) {
        self.task = Some((task, Instant::now() + delay));
        if task < Task::RunPasses {
            self.changed = Instant::now();
        }
    }

    /// Its text is as it was, but what is to be said of that may not be.
    pub(super) fn reconsider(&mut self) {
        let is_forgotten = self.document.compiler().skeleton().text().is_empty();
        match self.version {
            _ if self.task.is_some() => {}
            None if is_forgotten => self.task = Some((Task::Read, Instant::now())),
            _ => self.schedule(Task::RunPasses, Duration::ZERO),
        }
    }

    /// Its text, or each part of that if a pipeline splits it.
    pub(super) fn modules(&self) -> &[Document] {
        self.pipeline.modules(&self.document)
    }

    /// Where a range of one of its modules lies in the whole text.
    fn locate(&self, module: &Document, range: TextRange) -> TextRange {
        let [part, whole] =
            [module, &self.document].map(|document| Ruler { document, encoding: Encoding::Utf8 });
        whole.text_range(part.range(range))
    }

    fn moved<Place>(&self, module: &Document, mut note: Note<Place>) -> Note<Place> {
        note.ops.iter_mut().for_each(|it| *it = self.locate(module, *it));
        note
    }

    fn placed(&self, module: &Document, note: Note<TextRange>) -> Note<TextRange> {
        Note { place: self.locate(module, note.place), ..self.moved(module, note) }
    }

    fn errors(&self) -> Vec<Note<TextRange>> {
        let errors = |module| Document::errors(module).into_iter().map(move |it| (module, it));
        self.modules().iter().flat_map(errors).map(|(module, it)| self.placed(module, it)).collect()
    }

    fn is_small(&self) -> bool {
        self.document.compiler().skeleton().file_size() < SMALL
    }

    fn forget_text(&mut self) {
        self.document = Document::new(self.document.compiler().settings.clone());
    }
}

impl Server {
    /// The model with this key, which is added if it is new.
    pub(super) fn model_mut(&mut self, key: &Key, uri: &Uri) -> &mut Model {
        let is_new = !self.models.contains_key(key);
        let model = self.models.entry(key.clone()).or_insert_with(|| Model {
            uri: uri.clone(),
            version: None,
            document: Document::new(Settings::default()),
            pipeline: Pipeline::default(),
            task: None,
            changed: Instant::now(),
            files: Vec::new(),
            config_errors: Vec::new(),
            shows_errors: false,
            elsewhere: Vec::new(),
        });
        if let Some(path) = key.path().filter(|_| is_new) {
            configure(model, path, self.configure);
        }
        model
    }

    pub(super) fn ruler<'a>(&self, model: &'a Model) -> Ruler<'a> {
        Ruler { document: &model.document, encoding: self.encoding }
    }

    pub(super) fn add_root(&mut self, root: Utf8PathBuf) {
        if !self.workspace.roots.contains(&root) {
            self.workspace.roots.push(root.clone());
            self.explore(&root, Duration::ZERO);
        }
    }

    fn explore(&mut self, folder: &Utf8Path, delay: Duration) {
        let found = self.workspace.explore(folder);
        let (findings, models): (Vec<_>, _) = found.iter().partition(|it| Findings::is_file(it));
        let paths = models.into_iter().take(MAX_FOUND).rev().chain(findings);
        paths.for_each(|path| self.file_changed(path, delay));
    }

    pub(super) fn file_changed(&mut self, path: &Utf8Path, delay: Duration) {
        let is_ours = self.workspace.roots.is_empty() || self.workspace.holds(path);
        if Findings::is_file(path) {
            return self.findings_changed(path);
        } else if path.is_dir() {
            if is_ours && workspace::is_own_folder(path) {
                self.explore(path, delay);
            }
            return;
        }
        if is_ours && workspace::is_model(path) && !self.is_stage_file(path) {
            self.model_mut(&Key::File(path.to_owned()), &uri_of(path));
        }
        let mut is_reconfigured = false;
        for (key, model) in &mut self.models {
            let Some(own) = key.path() else { continue };
            if model.files.iter().any(|it| output::is_same_file(it, path)) {
                configure(model, own, self.configure);
                model.reconsider();
                is_reconfigured = true;
            } else if own.starts_with(path) && model.version.is_none() {
                model.schedule(Task::Read, delay);
            }
        }
        if is_reconfigured && self.is_able("/workspace/inlayHint/refreshSupport") {
            self.ask::<gen_lsp_types::InlayHintRefreshRequest>(());
        }
    }

    pub(super) fn publish_errors(&mut self) {
        while let Some((key, _)) = self.next_task(|task, _| task == Task::FindErrors) {
            self.perform(&key, Task::FindErrors);
        }
    }

    /// Does the most urgent task of those that are due.
    pub(super) fn work_ahead(&mut self, now: Instant) {
        if let Some((key, task)) = self.next_task(|_, due| due <= now) {
            self.perform(&key, task);
        }
    }

    fn next_task(&self, is_wanted: impl Fn(Task, Instant) -> bool) -> Option<(Key, Task)> {
        let tasks = self.models.iter().filter_map(|(key, model)| {
            let (task, _) = model.task.filter(|&(task, due)| is_wanted(task, due))?;
            Some(((model.version.is_none(), task, std::cmp::Reverse(model.changed)), key))
        });
        tasks.min().map(|((_, task, _), key)| (key.clone(), task))
    }

    fn perform(&mut self, key: &Key, task: Task) {
        let inbox = self.inbox.clone();
        let is_outdated = || !inbox.is_empty();
        let progress = Progress::new(false, &is_outdated);
        let outcome = self.shielded(|server| match task {
            Task::Read => server.read(key, &progress),
            Task::FindErrors => server.find_errors(key),
            Task::RunPasses => server.run_passes(key, &progress),
        });
        if outcome.is_none() {
            let message = Diagnostic::own_fault().message;
            let place = TextRange::default();
            let note = Note { level: Level::Error, rule: None, message, place, ops: Vec::new() };
            self.finish(key, Notes { in_model: vec![note], in_program: Vec::new() });
        }
    }

    /// Reads a closed model. It is of interest only for what it says of the user's program.
    fn read(&mut self, key: &Key, progress: &Progress<'_>) -> Result<(), Outdated> {
        let Some((path, model)) = key.path().zip(self.models.get_mut(key)) else { return Ok(()) };
        // To open a pipe would be to wait for its writer.
        let compiler = model.document.compiler_mut();
        let is_read = path.is_file() && compiler.load_file(path.as_ref(), progress).is_ok();
        if !is_read {
            Outdated::check(progress)?;
            self.remove(key);
            return Ok(());
        }
        let module = compiler.module();
        if !module.errors.is_empty() {
            // It may be half written, so what it last said stands.
            model.task = None;
        } else if module.locations.files().any(|it| self.workspace.locate(it, Some(path)).is_some())
        {
            model.schedule(Task::RunPasses, Duration::ZERO);
        } else {
            self.remove(key);
        }
        self.forget_oldest();
        Ok(())
    }

    fn forget_oldest(&mut self) {
        let is_idle = |it: &&mut Model| it.version.is_none() && it.task.is_none();
        let mut closed: Vec<_> = self.models.values_mut().filter(is_idle).collect();
        closed.sort_by_key(|model| std::cmp::Reverse(model.changed));
        closed.into_iter().skip(MAX_KEPT - 1).for_each(Model::forget_text);
    }

    pub(super) fn remove(&mut self, key: &Key) {
        self.publish_elsewhere(key, Vec::new());
        self.models.remove(key);
    }

    fn find_errors(&mut self, key: &Key) -> Result<(), Outdated> {
        let Some(model) = self.models.get_mut(key) else { return Ok(()) };
        let is_small = model.is_small();
        model.schedule(Task::RunPasses, Duration::ZERO);
        model.pipeline.follow(&mut model.document);
        let errors = model.errors();
        // With no error to show or to take back, the old remarks may as well stay for now.
        if !is_small
            && (std::mem::replace(&mut model.shows_errors, !errors.is_empty())
                || model.shows_errors)
        {
            self.publish(key, errors);
        }
        Ok(())
    }

    fn run_passes(&mut self, key: &Key, observer: &dyn Observer) -> Result<(), Outdated> {
        let Some(model) = self.models.get(key) else { return Ok(()) };
        let locate = |file: &str| self.workspace.locate(file, key.path());
        let mut notes = Notes { in_model: model.errors(), in_program: Vec::new() };
        for module in model.modules() {
            let Notes { in_model, in_program } = module.notes(self.verbosity, &locate, observer)?;
            notes.in_model.extend(in_model.into_iter().map(|it| model.placed(module, it)));
            notes.in_program.extend(in_program.into_iter().map(|it| model.moved(module, it)));
        }
        notes.in_model.extend(model.pipeline.fault.clone());
        model.pipeline.refresh(&model.document);
        self.finish(key, notes);
        Ok(())
    }

    fn finish(&mut self, key: &Key, Notes { in_model, in_program }: Notes) {
        if let Some(model) = self.models.get_mut(key) {
            model.task = None;
            model.shows_errors = in_model.iter().any(|it| it.level == Level::Error);
        }
        self.publish(key, in_model);
        let elsewhere = self.said_elsewhere(key, in_program);
        self.publish_elsewhere(key, elsewhere);
    }
}

fn configure(model: &mut Model, path: &Utf8Path, configure: super::Configure) {
    let config = Config::beside(path);
    model.files =
        config.iter().flat_map(Config::files).chain([config::path_beside(path)]).collect();
    let compiler = model.document.compiler_mut();
    let outcome = config.and_then(|config| config.apply(compiler, &mut Shelf::default()));
    if outcome.is_ok() {
        compiler.settings = configure(compiler.settings.clone());
    }
    model.config_errors = outcome.err().unwrap_or_default();
}
