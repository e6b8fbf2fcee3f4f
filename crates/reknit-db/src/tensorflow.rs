//! The passes for TensorFlow's ops, which are in the pipeline only while the model has some.

use reknit_passes::{KEEP_AS_CUSTOM, KEEP_AS_SELECT, TENSORFLOW};
use reknit_syntax::Skeleton;

use crate::{Compiler, Settings};

/// What becomes of an op of TensorFlow that no builtin op stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TfOps {
    Refuse,
    Custom,
    Select,
}

impl Settings {
    pub fn write_tf_ops(&mut self, choice: TfOps) {
        if let Some(at) =
            self.passes.iter().position(|it| [&KEEP_AS_CUSTOM, &KEEP_AS_SELECT].contains(it))
        {
            self.passes.remove(at);
            self.options.truncate(at);
        }
        match choice {
            TfOps::Refuse => {}
            TfOps::Custom => self.passes.push(&KEEP_AS_CUSTOM),
            TfOps::Select => self.passes.push(&KEEP_AS_SELECT),
        }
    }

    /// Adds those passes or takes them out, as this text needs.
    pub(crate) fn suit(&mut self, skeleton: &Skeleton) {
        let is_needed = has_tensorflow_ops(skeleton.text());
        for &(group, next) in TENSORFLOW {
            let with_next = [group, &[next]].concat();
            let found = self.passes.windows(with_next.len()).position(|it| it == with_next);
            let (replaced, passes) = match (found, self.passes.iter().position(|&it| it == next)) {
                (Some(at), _) if !is_needed => (at..at + group.len(), &[][..]),
                (None, Some(at)) if is_needed => (at..at, group),
                _ => continue,
            };
            self.passes.splice(replaced.clone(), passes.iter().copied());
            if replaced.start < self.options.len() {
                let replaced = replaced.start..replaced.end.min(self.options.len());
                self.options.splice(replaced, passes.iter().map(|_| Default::default()));
            }
        }
    }
}

impl Compiler {
    /// Takes new settings for the model that is loaded.
    pub fn configure(&mut self, mut settings: Settings) {
        settings.suit(self.skeleton());
        self.settings = settings;
    }
}

/// Goes by the text, so that a load need not wait for the parser. An op's name is quoted and
/// starts with a capital, unlike an attribute such as `tf.entry_function`.
fn has_tensorflow_ops(text: &str) -> bool {
    let is_op = |(at, prefix): (usize, &str)| {
        text[at + prefix.len()..].starts_with(|c: char| c.is_ascii_uppercase())
    };
    text.contains("\"tf.") && text.match_indices("\"tf.").any(is_op)
        || text.contains("tf_executor.")
}
