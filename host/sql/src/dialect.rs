//! What a session's settings and its server change about how a statement is read.

use std::borrow::Cow;

use encoding_rs::Encoding;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub charset: Charset,
    pub ansi_quotes: bool,
    pub no_backslash_escapes: bool,
    pub pipes_as_concat: bool,
    /// Whether a value that does not fit its column is an error.
    pub strict: bool,
    pub mariadb: bool,
    /// As in versioned comments: 80400 for 8.4.0.
    pub version: u32,
}

impl Dialect {
    /// From `SELECT VERSION()`, `@@sql_mode` and `@@character_set_client`.
    pub fn new(version: &str, sql_mode: &str, charset: Charset) -> Self {
        let has = |mode: &str| sql_mode.split(',').any(|set| set == mode);
        let mut parts = version.split(['.', '-']).map(|part| part.parse().unwrap_or(0));
        Self {
            charset,
            ansi_quotes: has("ANSI_QUOTES"),
            no_backslash_escapes: has("NO_BACKSLASH_ESCAPES"),
            pipes_as_concat: has("PIPES_AS_CONCAT"),
            strict: has("STRICT_TRANS_TABLES") || has("STRICT_ALL_TABLES"),
            mariadb: version.contains("MariaDB"),
            version: [10_000, 100, 1].into_iter().map(|weight: u32| weight * parts.next().unwrap_or(0)).sum(),
        }
    }
}

/// A character set in which a client may write statements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charset {
    /// None where only ASCII can be decoded.
    encoding: Option<&'static Encoding>,
    family: Family,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    SingleByte,
    /// No byte of a longer character looks like ASCII punctuation.
    AsciiSafe,
    // In these, the second byte of a character can be a backslash or a backtick.
    Gbk,
    Big5,
    ShiftJis,
}

impl Charset {
    pub const UTF8: Self = Self { encoding: Some(encoding_rs::UTF_8), family: Family::AsciiSafe };

    pub fn named(name: &str) -> Self {
        let (label, family) = match name {
            "utf8" | "utf8mb3" | "utf8mb4" => return Self::UTF8,
            "gbk" | "gb18030" => (name, Family::Gbk),
            "big5" => (name, Family::Big5),
            "sjis" | "cp932" => ("sjis", Family::ShiftJis),
            "gb2312" => (name, Family::AsciiSafe),
            "euckr" => ("euc-kr", Family::AsciiSafe),
            "ujis" | "eucjpms" => ("euc-jp", Family::AsciiSafe),
            "latin1" | "latin2" | "cp1250" | "cp1251" | "cp1256" | "cp1257" | "cp866" => (name, Family::SingleByte),
            _ => ("", Family::SingleByte),
        };
        Self { encoding: Encoding::for_label(label.as_bytes()), family }
    }

    /// None if the bytes are not text in this character set.
    pub fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        match self.encoding {
            Some(encoding) => encoding.decode_without_bom_handling_and_without_replacement(bytes),
            None => str::from_utf8(bytes).ok().filter(|text| text.is_ascii()).map(Cow::Borrowed),
        }
    }

    /// Whether [`decode`](Self::decode) gives the characters that a server would. The tables of the other multi-byte
    /// sets differ in a few places.
    pub fn decodes_as_servers_do(self) -> bool {
        [encoding_rs::UTF_8, encoding_rs::GBK, encoding_rs::WINDOWS_1252].map(Some).contains(&self.encoding)
    }

    pub fn encode(self, text: &str) -> Cow<'_, [u8]> {
        self.encoding.map_or(Cow::Borrowed(text.as_bytes()), |encoding| encoding.encode(text).0)
    }

    pub(crate) fn hides_punctuation(self) -> bool {
        !matches!(self.family, Family::SingleByte | Family::AsciiSafe)
    }

    /// How many bytes of `text`, which is not empty, the server steps over as one.
    #[inline]
    pub(crate) fn step(self, text: &[u8]) -> usize {
        match (self.family, text) {
            (Family::Gbk, [0x81..=0xFE, 0x40..=0x7E | 0x80..=0xFE, ..])
            | (Family::Big5, [0xA1..=0xF9, 0x40..=0x7E | 0xA1..=0xFE, ..])
            | (Family::ShiftJis, [0x81..=0x9F | 0xE0..=0xFC, 0x40..=0x7E | 0x80..=0xFC, ..]) => 2,
            _ => 1,
        }
    }

    /// Whether a byte above ASCII is surely part of a name. Single-byte sets have spaces up there too.
    pub(crate) fn is_letter(self, byte: u8) -> bool {
        self.family != Family::SingleByte || (0xC0..=0xFE).contains(&byte)
    }
}
