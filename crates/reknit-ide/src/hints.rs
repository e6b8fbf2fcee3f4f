//! What each op became, in a few words beside its name.

use reknit_compiler::{Observer, Outdated};
use reknit_ir::Traits;
use reknit_syntax::{TextRange, TextSize};

use crate::{Document, wording::briefly};

impl Document {
    /// Each hint in `range`, and the end of the name that it follows. An op that stays as it is
    /// has none.
    pub fn hints(
        &self,
        range: TextRange,
        observer: &dyn Observer,
    ) -> Result<Vec<(TextSize, String)>, Outdated> {
        let survey = self.schedule.is_none().then(|| self.compiler.survey(observer)).transpose()?;
        let Some(survey) = survey.flatten() else { return Ok(Vec::new()) };
        let mut hints = Vec::new();
        for function in &self.compiler.module().functions {
            let Some(body) = &function.body else { continue };
            for op in reknit_compiler::tensor_ops(body) {
                let (name, kind) = (function.ops[op.index()].range, body[op].kind);
                let is_filler = kind.is(Traits::CONSTANT) || kind.is(Traits::TERMINATOR);
                if is_filler || !range.contains_inclusive(name.end()) {
                    continue;
                }
                Outdated::check(observer)?;
                let Some(became) = survey.became(function, op) else { break };
                let became = briefly(&became).unwrap_or("nothing".to_owned());
                if became != kind.name {
                    hints.push((name.end(), format!("→ {}", became.replace("tfl.", ""))));
                }
            }
        }
        hints.sort_by_key(|(offset, _)| *offset);
        Ok(hints)
    }
}
