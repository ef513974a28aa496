//! A probe, a sort key or a partial sum that is truncated must not be taken for the whole.

use shardcat_tests::{Bed, Detail, Order, Setup, Thresholds};

const TABLES: &str = "
    [schemas.shop.tables]
    a = { nodes = ['dn$0-3'], key = 'id', plugin = 'mod' }
    b = { nodes = ['dn$0-3'], key = 'id', plugin = 'mod' }
";

fn insert_rows(bed: &Bed, table: &str, row_count: usize, format_rest: impl Fn(usize) -> String) {
    let rows: Vec<_> = (1..=row_count).map(|id| format!("({id}, {})", format_rest(id))).collect();
    bed.load(&format!("INSERT INTO {table} VALUES {}", rows.join(",")));
}

fn create_join_tables(bed: &Bed, row_count: usize) {
    for table in ["a", "b"] {
        bed.load(&format!("CREATE TABLE {table} (id INT PRIMARY KEY, x INT)"));
        insert_rows(bed, table, row_count, |id| (id % row_count + 1).to_string());
    }
}

#[track_caller]
fn get_same_rows(bed: &Bed, sql: &str) -> Vec<Vec<String>> {
    let order = if sql.contains("ORDER BY") { Order::Exact } else { Order::Any };
    bed.same_as(sql, order, Detail::Values).into_result().unwrap().text()
}

#[test]
fn a_join_is_complete_on_each_side_of_each_probe_limit() {
    let thresholds =
        "gather_first_probe_rows=8,gather_second_probe_rows=16,gather_min_probe_rows_per_shard=1,gather_max_keys=20";
    let bed = Setup { thresholds: Thresholds::List(thresholds), ..Setup::default() }.serve(TABLES);
    create_join_tables(&bed, 30);
    for row_count in 0..=30 {
        let sql = format!("SELECT COUNT(*) FROM a JOIN b ON a.x = b.id WHERE a.id <= {row_count}");
        assert_eq!(get_same_rows(&bed, &sql), [[row_count.to_string()]]);
    }
}

#[test]
fn a_limit_does_not_truncate_a_table_that_is_joined_to_a_cte() {
    let bed = Bed::new(TABLES);
    create_join_tables(&bed, 20);
    let sql = "WITH last AS (SELECT x FROM a WHERE id = 19) SELECT b.id FROM last LEFT JOIN b ON b.id = last.x ORDER BY b.id LIMIT 1";
    assert_eq!(get_same_rows(&bed, sql), [["20"]]);
}

#[test]
fn a_truncated_key_list_narrows_nothing() {
    let bed = Setup { thresholds: Thresholds::List("gather_max_keys=20"), ..Setup::default() }.serve(TABLES);
    create_join_tables(&bed, 30);
    // This table stays on its server. Its first 21 rows have one key.
    bed.load("CREATE TABLE plain (id INT PRIMARY KEY, x INT)");
    insert_rows(&bed, "plain", 30, |id| if id <= 25 { 1 } else { id }.to_string());
    let sql = "SELECT COUNT(*) FROM plain JOIN a ON a.id = plain.x WHERE plain.id > 0";
    assert_eq!(get_same_rows(&bed, sql), [["30"]]);
}

#[test]
fn strings_longer_than_max_sort_length_group_and_sort_as_on_one_server() {
    let bed = Bed::new(TABLES);
    bed.load("CREATE TABLE a (id INT PRIMARY KEY, body TEXT, title VARCHAR(100))");
    insert_rows(&bed, "a", 12, |id| {
        let suffix = ['c', 'b', 'a'][id % 3];
        format!("CONCAT(REPEAT('a', 1100), '{suffix}'), CONCAT(REPEAT('a', 90), '{suffix}')")
    });
    let mut groups = get_same_rows(&bed, "SELECT RIGHT(body, 1), COUNT(*) FROM a GROUP BY body");
    groups.sort();
    assert_eq!(groups, [["a", "4"], ["b", "4"], ["c", "4"]]);
    assert_eq!(get_same_rows(&bed, "SELECT DISTINCT body FROM a").len(), 3);
    get_same_rows(&bed, "SELECT id FROM a ORDER BY body, id");
    bed.same("SET max_sort_length = 64");
    assert_eq!(get_same_rows(&bed, "SELECT COUNT(*) FROM a GROUP BY title"), [["4"]; 3]);
    get_same_rows(&bed, "SELECT id FROM a ORDER BY title, id LIMIT 5");
}

#[test]
fn sums_beyond_65_digits_keep_every_digit() {
    let bed = Bed::new(TABLES);
    bed.load("CREATE TABLE a (id INT PRIMARY KEY, amount DECIMAL(65,30))");
    insert_rows(&bed, "a", 100, |_| format!("{}.{}", "9".repeat(35), "9".repeat(30)));
    let expected = format!("{}.{}00", "9".repeat(37), "9".repeat(28));
    assert_eq!(get_same_rows(&bed, "SELECT SUM(amount) FROM a"), [[expected]]);
    get_same_rows(&bed, "SELECT SUM(amount) + 0 FROM a");
    get_same_rows(&bed, "SELECT id % 3 AS remainder, SUM(amount), AVG(amount) FROM a GROUP BY remainder");
}

#[test]
fn found_rows_counts_what_offset_skips_in_every_plan() {
    let bed = Bed::new(TABLES);
    create_join_tables(&bed, 20);
    for (query, row_count) in [
        ("SELECT id FROM a WHERE id IN (4, 8, 12, 16, 20) ORDER BY id", 5),
        ("SELECT id FROM a ORDER BY id", 20),
        ("SELECT a.id, b.x FROM a JOIN b ON a.x = b.id ORDER BY a.id", 20),
        ("SELECT a.id, b.x + a.x FROM a JOIN b ON a.x = b.id ORDER BY a.id", 20),
    ] {
        for (offset, count) in [(0, 3), (2, 2), (18, 5), (50, 3)] {
            get_same_rows(&bed, &format!("{query} LIMIT {offset}, {count}"));
            let expected = row_count.min(offset + count).to_string();
            assert_eq!(get_same_rows(&bed, "SELECT FOUND_ROWS()"), [[expected]], "{query} LIMIT {offset}, {count}");
        }
        get_same_rows(&bed, &format!("{query} LIMIT 3, 0"));
        get_same_rows(&bed, "SELECT FOUND_ROWS()");
    }
    for query in [
        "SELECT id FROM a UNION SELECT x FROM b ORDER BY 1 LIMIT 3, 2",
        "SELECT id INTO @id FROM a ORDER BY id LIMIT 3, 1",
    ] {
        get_same_rows(&bed, query);
        get_same_rows(&bed, "SELECT FOUND_ROWS()");
    }
}
