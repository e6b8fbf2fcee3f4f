//! Files and places in them, as the protocol spells them.

use camino::{Utf8Path, Utf8PathBuf};
use gen_lsp_types::{Position, Range, Uri};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use reknit_ide::{Document, Encoding, Point, TextRange, TextSize};

/// What a document is known by. Editors differ in how they escape the URI of a file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    File(Utf8PathBuf),
    Other(String),
}

impl Key {
    pub(super) fn new(uri: &Uri) -> Key {
        path_of(&uri.0).map_or_else(|| Key::Other(uri.0.clone()), Key::File)
    }

    pub(super) fn path(&self) -> Option<&Utf8Path> {
        if let Key::File(path) = self { Some(path) } else { None }
    }
}

pub(super) fn path_of(uri: &str) -> Option<Utf8PathBuf> {
    let path = uri.strip_prefix("file://").or_else(|| uri.strip_prefix("file:"))?;
    let path =
        percent_decode_str(path.strip_prefix("localhost").unwrap_or(path)).decode_utf8().ok()?;
    Some(match path.as_bytes() {
        [b'/', drive, b':', ..] if cfg!(windows) => {
            format!("{}{}", drive.to_ascii_uppercase() as char, &path[2..]).into()
        }
        [b'/', ..] => path.into_owned().into(),
        _ => format!("//{path}").into(),
    })
}

pub(super) fn uri_of(path: &Utf8Path) -> Uri {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
    let path = path.as_str().replace(std::path::MAIN_SEPARATOR, "/");
    let root = if path.starts_with('/') { "" } else { "/" };
    Uri(format!("file://{root}{}", utf8_percent_encode(&path, ESCAPED)))
}

pub(super) fn point(Position { line, character }: Position) -> Point {
    Point { line, column: character }
}

/// Turns offsets in one document into positions, and back.
#[derive(Clone, Copy)]
pub(super) struct Ruler<'a> {
    pub(super) document: &'a Document,
    pub(super) encoding: Encoding,
}

impl Ruler<'_> {
    pub(super) fn offset(self, position: Position) -> TextSize {
        self.document.compiler().skeleton().offset(point(position), self.encoding)
    }

    pub(super) fn text_range(self, Range { start, end }: Range) -> TextRange {
        TextRange::empty(self.offset(start)).cover_offset(self.offset(end))
    }

    pub(super) fn position(self, offset: TextSize) -> Position {
        let Point { line, column } =
            self.document.compiler().skeleton().point(offset, self.encoding);
        Position { line, character: column }
    }

    pub(super) fn end(self) -> Position {
        self.position(TextSize::of(self.document.compiler().skeleton().text()))
    }

    pub(super) fn range(self, range: TextRange) -> Range {
        Range { start: self.position(range.start()), end: self.position(range.end()) }
    }
}

/// The line of `text` with this number, counted from 1, without its indentation.
pub(super) fn line_range(text: &str, number: usize, encoding: Encoding) -> Range {
    let line = number.saturating_sub(1);
    let text = reknit_syntax::lines(text).nth(line).unwrap_or_default().trim_end();
    let [start, end] = [&text[..text.len() - text.trim_start().len()], text]
        .map(|before| Position { line: line as u32, character: encoding.width(before) as u32 });
    Range { start, end }
}
