//! The keywords that the parser must tell from names.

fn is_among(word: &[u8], keywords: &str) -> bool {
    keywords.as_bytes().split(|&byte| byte == b' ').any(|keyword| keyword.eq_ignore_ascii_case(word))
}

/// Only the words that both servers reserve and that the grammar here depends on.
pub fn is_reserved(word: &[u8]) -> bool {
    let keywords = match word.len() {
        2 => "AS BY IN IS ON OR TO",
        3 => "ALL AND ASC DIV FOR MOD NOT SET USE XOR",
        4 => "BOTH CASE DESC ELSE FROM INTO JOIN LEFT LIKE LOCK NULL OVER ROWS THEN TRUE WHEN WITH",
        5 => "CROSS FALSE FETCH FORCE GROUP INNER LIMIT ORDER OUTER RANGE RIGHT RLIKE TABLE UNION USING WHERE",
        6 => "BINARY EXCEPT EXISTS HAVING IGNORE REGEXP SELECT VALUES",
        7 => "BETWEEN COLLATE DEFAULT LEADING NATURAL",
        8 => "DISTINCT INTERVAL TRAILING",
        9 => "INTERSECT PARTITION PROCEDURE SEPARATOR",
        _ => "DISTINCTROW STRAIGHT_JOIN",
    };
    is_among(word, keywords)
}

/// Reserved words that are also functions.
pub fn is_reserved_function(word: &[u8]) -> bool {
    is_among(word, "ALL DEFAULT EXISTS LEFT MOD RIGHT VALUES")
}

/// Functions that may be called without parentheses.
pub fn is_bare_function(word: &[u8]) -> bool {
    is_among(
        word,
        "CURRENT_DATE CURRENT_ROLE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER LOCALTIME LOCALTIMESTAMP UTC_DATE \
         UTC_TIME UTC_TIMESTAMP",
    )
}

/// Functions whose first argument is a keyword that looks like a column.
pub fn takes_unit(function: &[u8]) -> bool {
    is_among(function, "EXTRACT GET_FORMAT TIMESTAMPADD TIMESTAMPDIFF")
}

pub fn is_interval_unit(word: &[u8]) -> bool {
    let word = if word.len() > 8 && word[..8].eq_ignore_ascii_case(b"SQL_TSI_") { &word[8..] } else { word };
    word.split(|&byte| byte == b'_')
        .all(|part| is_among(part, "MICROSECOND SECOND MINUTE HOUR DAY WEEK MONTH QUARTER YEAR"))
}

/// The first words of the statements that are not parsed.
pub fn starts_statement(word: &[u8]) -> bool {
    is_among(
        word,
        "ANALYZE BACKUP BINLOG CACHE CHANGE CHECK CHECKSUM CLONE DEALLOCATE EXECUTE FLUSH GET GRANT HANDLER HELP \
         IMPORT INSTALL KILL LOAD LOCK OPTIMIZE PREPARE PURGE REPAIR RESET RESIGNAL RESTART REVOKE SHUTDOWN SIGNAL STOP \
         TABLE UNINSTALL UNLOCK XA",
    )
}
