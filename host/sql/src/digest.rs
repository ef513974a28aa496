//! What statistics and blocks know a statement by: its tokens without values, letter case, quotes or the length of a list.

use crate::{Kind, Statement};

const SHOWN_BYTES: usize = 1024;

impl Statement<'_> {
    /// The same in every release and on every proxy.
    pub fn digest(&self) -> u64 {
        let mix = |digest: u64, word: u64| (digest ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29);
        let mut digest = 0;
        self.each_general_token(|text| {
            for chunk in text.chunks(8) {
                digest =
                    mix(digest, chunk.iter().fold(1, |word, byte| word << 7 ^ u64::from(byte.to_ascii_lowercase())));
            }
        });
        digest
    }

    /// The text that [`digest`](Self::digest) stands for. It holds no value, so it may be logged.
    pub fn general_text(&self) -> String {
        let mut text = Vec::new();
        self.each_general_token(|token| {
            let is_attached = matches!(token, b"," | b")" | b".") || matches!(text.last(), None | Some(b'(' | b'.'));
            if text.len() < SHOWN_BYTES {
                text.extend((!is_attached).then_some(b' '));
                text.extend_from_slice(&token[..token.len().min(SHOWN_BYTES)]);
            }
        });
        self.dialect.charset.decode(&text).unwrap_or_else(|| String::from_utf8_lossy(&text)).into_owned()
    }

    #[inline]
    fn each_general_token(&self, mut take: impl FnMut(&[u8])) {
        let (mut at, end) = (0, self.all().end);
        let is_insert = self.is(0, "INSERT") || self.is(0, "REPLACE");
        while at < end {
            if let Some(mut after) = self.value_at(at) {
                while let Some(next) = (self.kind(after) == Kind::Comma).then(|| self.value_at(after + 1)).flatten() {
                    after = next;
                }
                take(b"?");
                at = after;
                continue;
            }
            let text = self.token(at);
            take(if self.kind(at) == Kind::QuotedName { &text[1..text.len() - 1] } else { text });
            if is_insert && (self.is(at, "VALUES") || self.is(at, "VALUE")) && self.kind(at + 1) == Kind::Open {
                return take(b"...");
            }
            at += 1;
        }
    }

    /// The token after a literal, which may have a sign.
    #[inline]
    fn value_at(&self, at: u32) -> Option<u32> {
        let follows_operand = || {
            let before = self.kind(at.wrapping_sub(1));
            before.is_literal() || matches!(before, Kind::Close | Kind::Name | Kind::QuotedName | Kind::Word)
        };
        match self.kind(at) {
            Kind::Minus if self.kind(at + 1).is_number() && !follows_operand() => Some(at + 2),
            kind => kind.is_literal().then_some(at + 1),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Charset, Dialect, Statement};

    fn general(sql: &str) -> (u64, String) {
        let (statement, _) = Statement::lex(sql.as_bytes(), &Dialect::new("8.4.0", "", Charset::UTF8)).unwrap();
        (statement.digest(), statement.general_text())
    }

    #[test]
    fn only_the_structure_counts() {
        let (digest, text) = general("SELECT a FROM t WHERE id IN (1, -2, 'secret') AND b = -5");
        assert_eq!(text, "SELECT a FROM t WHERE id IN (?) AND b = ?");
        assert_eq!(general("select  `A` /* c */ from T where ID in (?) and b=7").0, digest);
        assert_ne!(general("SELECT a FROM t WHERE id IN (1) AND c = 5").0, digest);
        assert_eq!(general("INSERT INTO t VALUES (1, NULL), (2, 3)").1, "INSERT INTO t VALUES ...");
    }
}
