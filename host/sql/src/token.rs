//! Tokens, and spans of them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword or a name.
    Word,
    /// A bare name that touches a dot, and so is no keyword.
    Name,
    QuotedName,
    UserVariable,
    SystemVariable,
    /// An arithmetic, bit or JSON operator with no kind of its own.
    Operator,
    String,
    NationalString,
    Integer,
    Decimal,
    Float,
    Hex,
    Bits,
    Parameter,
    Open,
    Close,
    OpenBrace,
    CloseBrace,
    Comma,
    Dot,
    Star,
    Slash,
    Plus,
    Minus,
    /// `!` or `~`.
    Negation,
    Equal,
    NullSafeEqual,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Assign,
    Pipes,
    Ampersands,
    /// Past the last token.
    End,
}

impl Kind {
    pub fn is_literal(self) -> bool {
        self.is_number()
            || matches!(self, Self::String | Self::NationalString | Self::Hex | Self::Bits | Self::Parameter)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }

    /// Whether two statements that differ in this token's text have different shapes.
    pub(crate) fn has_shaping_text(self) -> bool {
        self as u8 <= Self::Operator as u8
    }
}

/// A token's place in its statement's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub kind: Kind,
    pub start: u32,
    pub end: u32,
}

/// The tokens from `start` up to `end`. It means the same in every statement of one shape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: u32, end: u32) -> Self {
        Self { start, end }
    }

    pub fn of(token: u32) -> Self {
        Self::new(token, token + 1)
    }

    /// The gap before a token.
    pub fn before(token: u32) -> Self {
        Self::new(token, token)
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    pub fn contains(self, inner: Self) -> bool {
        self.start <= inner.start && inner.end <= self.end
    }

    pub fn tokens(self) -> std::ops::Range<u32> {
        self.start..self.end
    }
}
