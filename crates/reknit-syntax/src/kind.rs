macro_rules! syntax_kinds {
    ($($(#[$doc:meta])* $kind:ident,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum SyntaxKind {
            $($(#[$doc])* $kind,)*
        }

        const ALL: &[SyntaxKind] = &[$(SyntaxKind::$kind,)*];
    };
}

syntax_kinds! {
    Whitespace,
    Comment,
    /// `stablehlo.add`, `dims`, `f32`.
    Word,
    /// A word with its angle brackets, as one token: `tensor<2xf32>`, `dense<[1, 2]>`.
    Compound,
    /// `loc(…)`, as one token.
    Location,
    /// `%0`, `%0#1`.
    ValueName,
    /// `^bb0`.
    BlockName,
    /// `@main`, `@"any text"`.
    SymbolName,
    /// `#alias`, `#dialect.attribute<…>`.
    HashName,
    /// `!alias`, `!dialect.type<…>`.
    BangName,
    Number,
    Str,
    LParen,
    RParen,
    LBracket,
    RBracket,
    LBrace,
    RBrace,
    LAngle,
    RAngle,
    /// `{-#`
    LMetadata,
    /// `#-}`
    RMetadata,
    Comma,
    Colon,
    Equals,
    Arrow,
    /// Any other punctuation that MLIR has: `?`, `*`, `+`, `-`, `|`.
    Punct,
    /// Text that is no token.
    Invalid,

    File,
    /// `#name = …` or `!name = …`.
    Alias,
    /// `{-# … #-}`.
    Metadata,
    Op,
    /// `%a, %b:2 =`.
    Results,
    Region,
    /// `^bb0(%a: i32):`.
    BlockLabel,
    /// Tokens that were skipped to recover from an error.
    Skipped,
}

impl SyntaxKind {
    #[inline]
    pub fn is_trivia(self) -> bool {
        matches!(self, SyntaxKind::Whitespace | SyntaxKind::Comment)
    }

    /// The bracket that closes this one.
    pub fn closer(self) -> Option<SyntaxKind> {
        match self {
            SyntaxKind::LParen => Some(SyntaxKind::RParen),
            SyntaxKind::LBracket => Some(SyntaxKind::RBracket),
            SyntaxKind::LBrace => Some(SyntaxKind::RBrace),
            SyntaxKind::LAngle => Some(SyntaxKind::RAngle),
            _ => None,
        }
    }

    pub(crate) fn is_closer(self) -> bool {
        use SyntaxKind::*;
        matches!(self, RParen | RBracket | RBrace | RAngle)
    }
}

impl From<SyntaxKind> for rowan::SyntaxKind {
    #[inline]
    fn from(kind: SyntaxKind) -> Self {
        rowan::SyntaxKind(kind as u16)
    }
}

impl From<rowan::SyntaxKind> for SyntaxKind {
    #[inline]
    fn from(raw: rowan::SyntaxKind) -> Self {
        ALL[usize::from(raw.0)]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mlir {}

impl rowan::Language for Mlir {
    type Kind = SyntaxKind;

    fn kind_from_raw(raw: rowan::SyntaxKind) -> SyntaxKind {
        raw.into()
    }

    fn kind_to_raw(kind: SyntaxKind) -> rowan::SyntaxKind {
        kind.into()
    }
}

pub type SyntaxNode = rowan::SyntaxNode<Mlir>;
pub type SyntaxToken = rowan::SyntaxToken<Mlir>;
