//! SHOW and `information_schema` present the logical schema.

use shardcat_tests::{Bed, Client, Detail, Order, Setup};

const TABLES: &str = r#"
    [schemas.shop.tables]
    things = { nodes = ["dn$0-3"], key = "id", plugin = "mod" }
    parts = { nodes = ["dn2"], subtables = ["parts_$0-1"], key = "id", plugin = "mod" }
    kinds = { nodes = ["dn$0-3"], global = true }
    unmade = { node = "dn3" }
"#;

fn shop() -> Bed {
    let bed = Setup { private_reference: true, ..Setup::default() }.serve(TABLES);
    bed.load(
        "CREATE TABLE kinds (id INT PRIMARY KEY, name VARCHAR(9) DEFAULT 'é') COMMENT 'sorts';\n\
         CREATE TABLE things (id INT PRIMARY KEY, kind INT, CONSTRAINT of_kind FOREIGN KEY (kind) REFERENCES kinds (id));\n\
         CREATE TABLE parts (id INT PRIMARY KEY, size DECIMAL(5, 2), KEY by_size (size));\n\
         CREATE TABLE notes (text TEXT, CONSTRAINT not_empty CHECK (text <> ''))",
    );
    bed
}

#[test]
fn metadata_queries_get_one_servers_answer() {
    let bed = shop();
    let mut pair = bed.pair();
    for sql in [
        "SHOW TABLES",
        "SHOW FULL TABLES WHERE Table_type = 'BASE TABLE' AND Tables_in_shop <> 'parts'",
        "SHOW TABLES FROM shop LIKE 'Par%'",
        "SHOW DATABASES LIKE 'sho_'",
        "SHOW DATABASES LIKE 'information%'",
        "SELECT DEFAULT_COLLATION_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = 'information_schema'",
        "SHOW FULL COLUMNS FROM parts FROM shop",
        "SHOW CREATE TABLE things",
        "SELECT table_name AS t, LEFT(table_comment, 9) AS c FROM information_schema.tables WHERE table_schema = 'shop'",
        "SELECT column_name AS c, column_default AS d FROM INFORMATION_SCHEMA.COLUMNS WHERE table_schema = DATABASE() AND table_name = 'kinds'",
        "SELECT index_schema AS s, table_name AS t, index_name AS i FROM information_schema.statistics WHERE table_schema = 'shop'",
        "SELECT referenced_table_schema AS s, referenced_table_name AS t FROM information_schema.key_column_usage WHERE constraint_schema = 'shop'",
        "SELECT constraint_name AS c FROM information_schema.check_constraints WHERE constraint_schema = 'shop'",
        "SELECT COUNT(*) FROM information_schema.columns a JOIN information_schema.columns b USING (table_schema, column_name) WHERE a.table_schema = 'shop'",
        "SELECT COUNT(*) FROM information_schema.routines WHERE routine_schema = 'shop'",
        "SELECT id AS id FROM information_schema.collations WHERE collation_name = 'utf8mb4_bin'",
        "SET @has = (SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = 'shop' AND column_name = 'size')",
        "SELECT @has",
        "USE information_schema",
        "SELECT schema_name AS s FROM schemata WHERE schema_name = 'shop'",
    ] {
        assert_eq!(pair.same_as(sql, Order::Any, Detail::Values).error, None, "{sql}");
    }
}

#[test]
fn columns_have_one_servers_labels() {
    let bed = shop();
    let views = "tables columns statistics key_column_usage table_constraints referential_constraints partitions views \
        triggers check_constraints schemata character_sets collations collation_character_set_applicability engines \
        keywords plugins column_privileges events files parameters routines schema_privileges user_privileges";
    let get_labels = |client: &mut Client, sql: &str| {
        client.run(sql).columns.into_iter().map(|column| String::from_utf8(column.name).unwrap()).collect::<Vec<_>>()
    };
    let mut pair = bed.pair();
    for view in views.split(' ') {
        let all = format!("SELECT * FROM information_schema.{view} LIMIT 0");
        let column = get_labels(&mut pair.reference, &all)[0].to_lowercase();
        let some = format!(
            "SELECT {column}, {view}.{column}, {column} AS own, LENGTH({column}) FROM information_schema.{view} LIMIT 0"
        );
        for sql in [all, some] {
            assert_eq!(get_labels(&mut pair.proxy, &sql), get_labels(&mut pair.reference, &sql), "{sql}");
        }
    }
    for sql in [
        "SELECT table_name FROM (SELECT table_name FROM information_schema.tables WHERE table_schema = 'shop') d",
        "SELECT table_name, COUNT(*) FROM information_schema.columns WHERE table_schema = 'shop' GROUP BY table_name",
        "SELECT t.table_name, Column_Name FROM information_schema.tables t JOIN information_schema.columns c \
         USING (table_schema, table_name) WHERE table_schema = 'shop'",
        "SELECT index_name FROM information_schema.statistics WHERE table_schema = 'shop' UNION SELECT 'x'",
    ] {
        assert_eq!(pair.same_as(sql, Order::Any, Detail::Values).error, None, "{sql}");
    }
}

#[test]
fn table_status_adds_up_the_shards() {
    let bed = shop();
    bed.load("INSERT INTO things (id) VALUES (0), (1), (2), (3), (4)");
    let [proxy, server] =
        [bed.client(), bed.reference()].map(|mut client| client.run("SHOW TABLE STATUS LIKE 'things'"));
    let labels =
        |reply: &shardcat_tests::Reply| reply.columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
    assert_eq!(labels(&proxy), labels(&server));
    let data_length = |reply: &shardcat_tests::Reply| reply.text()[0][6].parse::<u64>().unwrap();
    assert_eq!((proxy.rows.len(), data_length(&proxy)), (1, 4 * data_length(&server)));
}
