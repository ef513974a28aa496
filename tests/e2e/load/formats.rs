//! A file is cut into the rows and fields that one server finds in it.

use super::{T, same_loads, serve};

const TABLE: &str = "CREATE TABLE t (a VARCHAR(20), id INT PRIMARY KEY, b VARCHAR(20) DEFAULT 'none')";
const EMPTY: &str = "DELETE FROM t";

#[test]
fn separators_quotes_and_escapes() {
    let csv = "t FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' LINES TERMINATED BY '\\r\\n'";
    same_loads(
        &serve(T, TABLE),
        EMPTY,
        &[
            ("t", b""),
            ("t", b"a\t1\tx\nb\t2\ty\nc\t3\tz\nd\t4\tno end of line"),
            ("t", b"a\\\tb\t1\t\\N\nline\\\nbreak\t2\t\\0\\b\\n\\r\\t\\Z\\\\\nNULL\t\\3\t\\"),
            (csv, b"\"a,b\",1,\"say \"\"hi\"\"\"\r\n\"two\r\nlines\",\"2\",NULL\r\nx\"y,3,\"NULL\"\r\n\"a\"b\",4,\"\\\"\"\r\n"),
            (csv, b"a,1,b\r\nc,2,\"never closed\r\nd,3,e\r\n"),
            ("t FIELDS TERMINATED BY ',' ENCLOSED BY '\"' ESCAPED BY '\"'", b"\"a\"\"\",1,\\\n\"\",\"2\",\"\\\"\n"),
            ("t FIELDS TERMINATED BY ',' ESCAPED BY ''", b"a\\,1,\\N\n\\,2,\\\nc,3,NULL\n"),
            ("t COLUMNS ESCAPED BY '^' TERMINATED BY '||' LINES TERMINATED BY '|;'", b"a|b||1||^N|;^||||2||c||;d||3|||;"),
            ("t FIELDS TERMINATED BY 0x01 LINES TERMINATED BY X'02'", b"a\x011\x01b\x02c\x012\x01d\x02"),
            ("t FIELDS TERMINATED BY ',' LINES TERMINATED BY ','", b"a,1,b,c,2,d,e,3,f"),
            ("t FIELDS TERMINATED BY ',' LINES TERMINATED BY ''", b"a,1,b,c,2,d,e,3"),
            ("t LINES STARTING BY '>>'", b">>a\t1\tb\nskipped\t5\tx\njunk>>>c\t2\td\n>>e\t3\t>>\ntail"),
            ("t IGNORE 1 LINES", b"a\tid\tb\nx\t1\ty\nx\t2\ty\n"),
            ("t IGNORE 2 ROWS", b"one\\\nstill one\ntwo\nx\t3\ty\n"),
            ("t FIELDS TERMINATED BY ',' LINES TERMINATED BY '' IGNORE 1 LINES", b"a,1,b,c,2,d"),
            ("t FIELDS TERMINATED BY ',' LINES TERMINATED BY ',' IGNORE 1 LINES", b"a,1,b,c,2,d"),
            ("t IGNORE 9 LINES", b"x\t1\ty\n"),
            (&format!("{csv} IGNORE 1 LINES"), b"\"head\r\ning\",7,b\r\nx,1,y\r\n"),
        ],
    );
}

#[test]
fn odd_rows_give_one_servers_values_and_warnings() {
    same_loads(
        &serve(T, TABLE),
        EMPTY,
        &[
            ("t", b"short\t1\nlong\t2\tb\tc\td\nfine\t3\tb\nshort\t5\n"),
            ("t", b"a\t1\tb\n\nno key\nc\t2\td\n"),
            ("t", b"a\t 1\tb\na\t2 \tb\na\t+3\tb\na\t004\tb\na\t5.6\tb\na\t7e0\tb\na\t9x\tb\na\t-10\tb\n"),
            ("t", b"a\t99999999999\tb\na\tword\tb\na\t\\N\tb\na\t\tb\n"),
            ("t", b"a\t1\tb\nthis is longer than twenty characters\t2\tb\nagain\t1\tb\nagain\t2\tb\n"),
        ],
    );
}

#[test]
fn column_lists_variables_and_assignments() {
    let bed = serve(T, TABLE);
    same_loads(
        &bed,
        "DELETE FROM t;\nSET @step = 10",
        &[
            ("t (id)", b"1\n2\n3\n"),
            ("t ()", b"a\t1\tb\nc\t2\td\n"),
            ("t (b, `ID`, @unused, a)", b"x\t1\t?\ty\nz\t2\t?\tw\n"),
            ("t (id, @v) SET a = UPPER(@v), b = CONCAT(id, @step)", b"1\tx\n2\t\\N\n3\n"),
            ("t (@k, a) SET id = @k * 3 + @step", b"1\tx\n2\ty\n3\tz\n4\tw\n"),
            ("t (id, a) SET id = id + 1", b"1\tx\n2\ty\n"),
            ("t (a) SET id = LENGTH(a), b = DEFAULT", b"x\nyy\nzzz\nw\n"),
            ("t (a) SET id = (@step := @step + 1)", b"x\ny\nz\n"),
            ("t (id, a) SET b = (@step := @step + 1)", b"1\tx\n2\ty\n3\tz\n"),
            ("t (id, nowhere)", b"1\tx\n"),
        ],
    );
    let mut pair = bed.pair();
    assert_eq!(super::load_difference(&mut pair, "t (id, @last)", b"23\tx\n21\ty\n22\tz\n", 4), None);
    assert_eq!(pair.same("SELECT CONCAT(@last)").replies[0].text(), [["z"]]);
}

#[test]
fn a_variable_has_no_character_set_from_another_session() {
    let bed = serve(&format!("{T}[server]\nworkers = 1"), TABLE);
    for (charset, file) in [("latin1", &b"1\t\xE9\n"[..]), ("gbk", b"2\t\xC7\xE0\n"), ("latin1", b"3\t\x95>\n")] {
        let rest = format!("t CHARACTER SET {charset} (id, @v) SET a = @v, b = HEX(@v)");
        assert_eq!(super::load_difference(&mut bed.pair(), &rest, file, 4), None);
    }
}

#[test]
fn character_sets() {
    let tables = format!("{T}named = {{ ALL, key = 'name', plugin = 'slots', collation = 'utf8mb4_general_ci' }}");
    let named = "CREATE TABLE named (name VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, data BLOB)";
    // In GBK, 0x95 0x5C is one character whose second byte is a backslash, and 0x95 0x7C ends in a bar.
    same_loads(
        &serve(&tables, &format!("{TABLE};\n{named}")),
        "DELETE FROM t;\nDELETE FROM named",
        &[
            ("t CHARACTER SET gbk", b"\x95\\\t1\t\xC7\xE0\x95\\\n\x95\\\t2\tb\n"),
            ("t CHARACTER SET gbk FIELDS TERMINATED BY '|'", b"\x95||1|b\n\x95||2|\x95|\n"),
            ("t CHARACTER SET latin1", b"\xE9\t1\t\x95\\t\n\xFF\t2\tb\n"),
            ("t", "青竹\t1\t😀\né\t2\tb\n".as_bytes()),
            ("named CHARACTER SET gbk", b"\xC7\xE0\t1\n\xD6\xF1\t2\n\x95\\\t3\nabc\t4\nABC \t5\n"),
            ("named CHARACTER SET gbk (data, name)", b"\x95\\\t\tone\n\x95\\\\\ttwo\n"),
            ("named CHARACTER SET latin1", b"\xE9\t1\ne\t2\n\xFC\t3\n\xF1\t\xFF\\0\n"),
            ("named CHARACTER SET binary", "青\t1\n竹\t2\né\t3\n".as_bytes()),
            ("named CHARACTER SET utf8mb4", "青\t1\n竹\t2\na name that is cut short\t3\na name thX\t4\n".as_bytes()),
            ("t CHARACTER SET nonsense", b"a\t1\tb\n"),
        ],
    );
}
