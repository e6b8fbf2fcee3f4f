use std::sync::Arc;

use reknit_tensor::Digest;
use smol_str::SmolStr;

/// The identity of a function, which outlasts the renaming of private ones.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A public function, or a name that the module does not define.
    Named(SmolStr),
    /// A private function, by its content and by which entry reaches it first.
    Private(Digest),
    /// The `index`-th function that the pass at `stage` made out of `parent`.
    Outlined { parent: Arc<Symbol>, stage: u32, index: u32 },
}
