//! What an op does and what became of it; what a value is.

use reknit_compiler::{Explanation, Observer, Outdated, Subject, Survey};
use reknit_ir::{Constant, Frame, Function, OpId, OpKind, QuantType, Type, Value};
use reknit_syntax::{SyntaxKind, SyntaxNode, TextRange, TextSize};
use reknit_tensor::Statistics;

use crate::{
    Document, analyses,
    markdown::{code, plain},
    names::{Definition, NameKind},
    ops::{kind_of, name_of, op_around, tokens},
    outline::signature,
    wording::{self, counted, distinct, grouped, op_name, times},
};

/// The longest list in a hover.
const MAX_ITEMS: usize = 8;

impl Document {
    /// Markdown about what is at `offset`, and the range of that.
    pub fn hover(
        &self,
        offset: TextSize,
        observer: &dyn Observer,
    ) -> Result<Option<(TextRange, String)>, Outdated> {
        let Some(token) = self.token_at(offset) else { return Ok(None) };
        let is_value = token.kind() == SyntaxKind::ValueName;
        let at = if is_value { token.text_range().start() } else { offset };
        let (range, paragraphs) = match (self.names().at(at), op_around(&token)) {
            (Some((name, definition)), _) => {
                let index = token.text().split_once('#').filter(|_| is_value);
                let index = index.and_then(|(_, index)| index.parse().ok());
                (name.whole, self.about_name(&self.names().definitions[definition], index))
            }
            (None, Some(op)) if !token.kind().is_trivia() => {
                (token.text_range(), self.about_op(&op, observer)?)
            }
            _ => return Ok(None),
        };
        Ok((!paragraphs.is_empty()).then(|| (range, paragraphs.join("\n\n"))))
    }

    /// Markdown about a line of the user's program, if any op came from it.
    pub fn hover_on_program(
        &self,
        frame: &Frame,
        observer: &dyn Observer,
    ) -> Result<Option<String>, Outdated> {
        Ok(self.compiler.survey(observer)?.and_then(|survey| about_line(&survey, frame)))
    }

    fn about_op(&self, op: &SyntaxNode, observer: &dyn Observer) -> Result<Vec<String>, Outdated> {
        let mut paragraphs = Vec::from_iter(name_of(op).and_then(|it| kind_of(&it)).map(summary));
        let Some((function, id)) = self.lowered(op) else { return Ok(paragraphs) };
        let Some(body) = &function.body else { return Ok(paragraphs) };
        paragraphs.extend(
            body[id].results.first().map_or(Vec::new(), |&it| self.facts(function, id, it)),
        );
        paragraphs.extend(analyses::costs(function, body, id));
        if self.schedule.is_none()
            && let Some(survey) = self.compiler.survey(observer)?
            && !body[id].results.is_empty()
            && survey.became(function, id).is_some()
        {
            paragraphs.extend(fate(&survey.explain(Subject::Op(function, id))));
        }
        let frames = self.compiler.module().locations.frames(function.ops[id.index()].location);
        let lines = frames.map(|it| code(&format!("{}:{}", it.file, it.line)));
        paragraphs.extend(list("From", lines.collect()));
        Ok(paragraphs)
    }

    /// `index` picks one of the results that share a name.
    fn about_name(&self, definition: &Definition, index: Option<usize>) -> Vec<String> {
        let name = &self.text()[definition.name.whole];
        let Some(token) = self.token_at(definition.name.bare.start()) else { return Vec::new() };
        let heading = |ty: String| match index {
            Some(index) => code(&format!("{name}#{index}: {ty}")),
            None => code(&format!("{name}: {ty}")),
        };
        match definition.kind {
            NameKind::Function => Vec::from_iter(
                self.function_at(token.text_range().start())
                    .map(|it| heading(signature(&it.header))),
            ),
            NameKind::AttrAlias | NameKind::TypeAlias => {
                Vec::from_iter(token.parent().map(|alias| code(&self.text()[alias.text_range()])))
            }
            NameKind::Result | NameKind::Argument => {
                match self.result(definition, index.unwrap_or(0)) {
                    Some((function, op, value, ty)) => {
                        [vec![heading(ty.to_string())], self.facts(function, op, value)].concat()
                    }
                    None => {
                        let aliases =
                            self.argument(&token).and_then(|(of, it)| self.aliases(of, it));
                        self.written_type(definition)
                            .map(heading)
                            .into_iter()
                            .chain(aliases)
                            .collect()
                    }
                }
            }
        }
    }

    fn result(&self, name: &Definition, index: usize) -> Option<(&Function, OpId, Value, &Type)> {
        let token =
            self.token_at(name.name.bare.start()).filter(|_| name.kind == NameKind::Result)?;
        let (function, op) = self.lowered(&op_around(&token)?)?;
        // In `%a:2, %b =`, two results come before `%b`.
        let earlier =
            tokens(&token.parent()?).take_while(|it| *it != token).map(|it| match it.kind() {
                SyntaxKind::ValueName => 1,
                SyntaxKind::Number => it.text().parse().unwrap_or(1) - 1,
                _ => 0i64,
            });
        let body = function.body.as_ref()?;
        let value =
            *body[op].results.get(index.checked_add_signed(earlier.sum::<i64>() as isize)?)?;
        Some((function, op, value, &body[value]))
    }

    /// The type of a value as far as the text alone tells, which it must in a function with an error.
    pub(crate) fn written_type(&self, definition: &Definition) -> Option<String> {
        let token = self.token_at(definition.name.bare.start())?;
        let ty = match definition.kind {
            NameKind::Argument => {
                let mut rest = tokens(&token.parent()?).skip_while(|it| *it != token).skip(1);
                let (_, next) = (rest.next()?, rest.next()?);
                if next.kind() == SyntaxKind::ValueName {
                    // A loop's value has the type of the one that it starts as.
                    let (_, start) = self.names().at(next.text_range().start())?;
                    let start = &self.names().definitions[start];
                    let known = self.result(start, 0).map(|(.., ty)| ty.to_string());
                    return known.or_else(|| {
                        (start.name.whole.start() < token.text_range().start())
                            .then(|| self.written_type(start))?
                    });
                }
                next
            }
            NameKind::Result if tokens(&token.parent()?).count() == 2 => {
                let is_type = |it: &_| {
                    let it: &reknit_syntax::SyntaxToken = it;
                    it.kind() == SyntaxKind::BangName || it.text().starts_with("tensor<")
                };
                tokens(&op_around(&token)?).filter(is_type).last()?
            }
            _ => return None,
        };
        Some(ty.text().to_owned())
    }

    /// The statistics of a weight, the parameters of a quantized result, and the aliases of a handle.
    fn facts(&self, function: &Function, op: OpId, value: Value) -> Vec<String> {
        let Some(body) = &function.body else { return Vec::new() };
        let weight = body[op].constant().and_then(|it| self.weight(it));
        weight
            .into_iter()
            .chain(body[value].quantization().and_then(|it| self.quantization(it)))
            .chain(self.aliases(function, value))
            .collect()
    }

    fn weight(&self, constant: &Constant) -> Option<String> {
        let values = self.compiler.values(constant)?;
        let count = counted(values.count(), "value", "values");
        let bytes = wording::size(
            values.count() as u64 * u64::from(values.dtype().bits().max(4)).next_power_of_two() / 8,
        );
        let Statistics { least, greatest, mean, deviation, zeros, not_finite } =
            Statistics::of(&values)?;
        let [low, high, mean, deviation] = [least, greatest, mean, deviation].map(number);
        let mut text = match least == greatest && not_finite == 0 {
            true => return Some(format!("{count} of {low}.")),
            false => format!(
                "{count}, {bytes}: from {low} to {high}, mean {mean}, standard deviation {deviation}"
            ),
        };
        if zeros > 0 {
            text += &format!(", {:.1}% zeros", 100.0 * zeros as f64 / values.count() as f64);
        }
        if not_finite > 0 {
            text += &format!(", **{not_finite} not finite**");
        }
        Some(text + ".")
    }

    fn quantization(&self, ty: &QuantType) -> Option<String> {
        let span = |constant| {
            let Statistics { least, greatest, .. } =
                Statistics::of(&self.compiler.values(constant)?)?;
            Some(if least == greatest {
                number(least)
            } else {
                format!("{} to {}", number(least), number(greatest))
            })
        };
        let (scales, zero_points) = (span(&ty.scales)?, span(&ty.zero_points)?);
        let how = match (ty.axis, ty.per_tensor()) {
            (Some(axis), _) => format!(" for each index of axis {axis}"),
            (None, Some((scale, zero_point))) => {
                let [low, high] = [ty.range.0, ty.range.1]
                    .map(|it| number(scale * (it as f64 - zero_point as f64)));
                format!(", which covers {low} to {high}")
            }
            (None, None) => String::new(),
        };
        Some(format!(
            "Quantized to {}: scale {scales} and zero point {zero_points}{how}.",
            ty.storage
        ))
    }
}

fn summary(kind: OpKind) -> String {
    let operands = kind.operands.join(", ");
    let operands = if operands.is_empty() { operands } else { format!("({operands})") };
    format!("{}\n\n{}", code(&format!("{kind}{operands}")), kind.summary)
}

pub(crate) fn about_line(survey: &Survey<'_>, Frame { file, line }: &Frame) -> Option<String> {
    let story = survey.explain(Subject::Source(file, *line));
    if story.written.is_empty() { None } else { Some(fate(&story).join("\n\n")) }
}

/// What some ops became, by which rules, and which rules nearly fired.
fn fate(story: &Explanation) -> Vec<String> {
    let op = |(op, count)| {
        format!("{}{}: {}{}", times(count), op_name(op), code(&op.ty), wording::own_error(op))
    };
    let became = list("Became", distinct(&story.became).into_iter().map(op).collect());
    let rules = grouped(&story.fired, |it| &it.rule).into_iter().map(|(it, _)| code(&it.rule));
    let rules = rules.collect::<Vec<_>>().join(", ");
    let blocked =
        grouped(&story.blocked, |it| (&it.rule, &it.blocked)).into_iter().map(|(it, count)| {
            format!(
                "{}{}: {}",
                times(count),
                code(&it.rule),
                plain(it.blocked.as_deref().unwrap_or_default())
            )
        });
    [became.unwrap_or_else(|| format!("**Became** {}", wording::NOTHING))]
        .into_iter()
        .chain((!rules.is_empty()).then(|| format!("**By the rules** {rules}")))
        .chain(list("Nearly fired", blocked.collect()))
        .collect()
}

pub(crate) fn list(heading: &str, mut items: Vec<String>) -> Option<String> {
    if let Some(more @ 2..) = items.len().checked_sub(MAX_ITEMS - 1) {
        items.splice(MAX_ITEMS - 1.., [format!("… and {more} more")]);
    }
    match &items[..] {
        [] => None,
        [item] => Some(format!("**{heading}** {item}")),
        _ => Some(format!("**{heading}**\n- {}", items.join("\n- "))),
    }
}

/// Four significant digits, but every digit of an integer.
fn number(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e15 {
        return format!("{value}");
    }
    let rounded = format!("{value:.3e}");
    let is_ordinary = (1e-4..1e6).contains(&value.abs());
    rounded.parse::<f64>().ok().filter(|_| is_ordinary).map_or(rounded, |it| it.to_string())
}
