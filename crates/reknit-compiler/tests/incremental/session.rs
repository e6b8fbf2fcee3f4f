//! A compiler that lives through many saves, and is held to a cold build after each.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicUsize, Ordering},
};

use reknit_compiler::{Build, Compiler, Diagnostic, Format, Observer, SegmentSize, Work};

#[derive(Default)]
pub(crate) struct Session {
    pub(crate) compiler: Compiler,
}

pub(crate) struct Built {
    pub(crate) bytes: Option<Vec<u8>>,
    pub(crate) diagnostics: Vec<Diagnostic>,
    pub(crate) work: Work,
}

impl Session {
    pub(crate) fn start(text: &str) -> (Session, Built) {
        Session::start_in_segments(text, SegmentSize::default())
    }

    pub(crate) fn start_in_segments(text: &str, size: SegmentSize) -> (Session, Built) {
        let mut session = Session::default();
        session.compiler.settings.segment_size = size;
        let built = session.build(text, Format::Tflite);
        assert_eq!(built.diagnostics, []);
        assert!(!built.work.passes_run.is_empty());
        (session, built)
    }

    /// Saves a sound model.
    #[track_caller]
    pub(crate) fn save(&mut self, text: &str) -> Built {
        let built = self.save_as(text, Format::Tflite);
        assert_eq!(built.diagnostics, []);
        built
    }

    #[track_caller]
    pub(crate) fn save_broken(&mut self, text: &str) {
        let built = self.save_as(text, Format::Tflite);
        assert!(built.bytes.is_none() && !built.diagnostics.is_empty());
    }

    #[track_caller]
    pub(crate) fn save_as(&mut self, text: &str, format: Format) -> Built {
        let mut fresh = Session::default();
        fresh.compiler.settings.segment_size = self.compiler.settings.segment_size;
        let (warm, cold) = (self.build(text, format), fresh.build(text, format));
        assert_eq!(warm.diagnostics, cold.diagnostics);
        assert!(warm.bytes == cold.bytes, "the output differs from a cold build's");
        assert_eq!(self.compiler.remarks(), fresh.compiler.remarks());
        warm
    }

    /// Calls the build off once it has asked `patience` times. Tells whether it got that far.
    pub(crate) fn interrupt(&mut self, text: &str, patience: usize) -> bool {
        self.compiler.load(text.as_bytes()).unwrap();
        self.compiler.build(Format::Tflite, &Impatient { patience, asked: 0.into() }).is_err()
    }

    fn build(&mut self, text: &str, format: Format) -> Built {
        self.compiler.load(text.as_bytes()).unwrap();
        let Build { output, diagnostics, work, .. } = self.compiler.build(format, &()).unwrap();
        // A panic would be the same in a cold build, and so pass for agreement.
        assert!(!diagnostics.iter().any(|it| it.message.contains("a fault in reknit")));
        let bytes = output.map(|output| {
            let mut bytes = Vec::new();
            output.write_to(&mut bytes).unwrap();
            bytes
        });
        Built { bytes, diagnostics, work }
    }
}

impl Built {
    /// The functions on which a pass ran, in the order of their names.
    pub(crate) fn functions(&self) -> Vec<&str> {
        let names: BTreeSet<_> = self.work.passes_run.iter().map(|it| &*it.function).collect();
        names.into_iter().collect()
    }

    #[track_caller]
    pub(crate) fn assert_no_work(&self) {
        assert_eq!(self.work.passes_run, []);
        assert_eq!(self.work.constants_evaluated, 0);
    }
}

struct Impatient {
    patience: usize,
    asked: AtomicUsize,
}

impl Observer for Impatient {
    fn is_outdated(&self) -> bool {
        self.asked.fetch_add(1, Ordering::Relaxed) >= self.patience
    }
}
