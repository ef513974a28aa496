//! Reads a text as the proxy reads a client's.

use shardcat_sql::ast::Command;
use shardcat_sql::{Charset, Dialect, Form, Kind, Span, Statement, opening, parse};

use crate::table_names::assert_no_table_is_missed;

/// One of each way to step over a character.
pub fn charset(choice: u8) -> Charset {
    Charset::named(["utf8mb4", "latin1", "binary", "gbk", "big5", "sjis", "gb18030", "euckr"][usize::from(choice % 8)])
}

pub fn dialect(choice: u8) -> Dialect {
    let modes = ["", "ANSI_QUOTES,PIPES_AS_CONCAT", "NO_BACKSLASH_ESCAPES", "STRICT_TRANS_TABLES"];
    let version = if choice & 32 == 0 { "8.4.0" } else { "10.11.6-MariaDB" };
    Dialect::new(version, modes[usize::from(choice / 8 % 4)], charset(choice))
}

pub fn read_statements(mut text: &[u8], dialect: &Dialect) {
    assert!(opening(text).len() <= text.len());
    while let Ok((statement, rest)) = Statement::lex(text, dialect) {
        read_tokens(&statement);
        assert_no_table_is_missed(&statement);
        if let Ok(Command::Query(query)) = parse(&statement, 0) {
            let mut blocks = Vec::new();
            query.add_blocks(&mut blocks);
            blocks.iter().for_each(|block| drop(block.conditions()));
        }
        if let Ok(form) = Form::new(text, &statement) {
            let filled = form.fill(|_, _, sql| {
                dialect.push_string(sql, b"\\'\xBF'\"");
                Ok::<_, ()>(())
            });
            assert!(filled.is_ok());
        }
        if rest.is_empty() {
            break;
        }
        assert!(rest.len() < text.len(), "the lexer did not advance");
        text = rest;
    }
}

fn read_tokens(statement: &Statement<'_>) {
    statement.write_shape(&mut Vec::new());
    for token in statement.all().tokens() {
        assert!(!statement.token(token).is_empty());
        let _ = (statement.gap_before(token), statement.name(token), statement.unsigned(token));
        let _ = [1, 2].map(|length| statement.literal(Span::new(token, (token + length).min(statement.all().end))));
        if statement.kind(token) == Kind::SystemVariable {
            statement.system_variable(token);
        }
    }
}
