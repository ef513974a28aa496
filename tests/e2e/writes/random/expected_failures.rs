//! The known faults of the write path. This list must become empty.
//!
//! Each entry is named after its cause. Its reproducer must still differ from one server, so fixing the fault fails
//! `expected_failures_still_differ` until the entry is deleted. That alone makes the generator cover the form.

use shardcat_testbed::Flavor;
use shardcat_tests::install;

use super::runner::{Aspect, Replies, replay_script};
use super::schema::{Placement, Table};
use super::script::{FILE_SEPARATOR, Script};
use super::types::{Family, Type};
use super::write::Form::*;
use super::write::Write;

/// What the generator leaves out or tolerates. `Replies` is the narrowest.
enum Scope {
    /// These statements run and the stored rows are compared. Only this aspect of their replies may differ.
    Replies(Aspect, fn(&Write<'_>, &Replies) -> bool),
    /// These statements are skipped.
    Statements(fn(&Write<'_>) -> bool),
    /// These tables are not created.
    Tables(fn(&Table) -> bool),
}

struct ExpectedFailure {
    name: &'static str,
    /// The only server with the fault, if the other lacks it.
    flavor: Option<Flavor>,
    scope: Scope,
    /// A [`Script`] that differs at its last step. `SHARDED BY key` and `GLOBAL` stand for layouts on all nodes.
    reproducer: &'static str,
}

const BOTH: Option<Flavor> = None;
const MARIADB: Option<Flavor> = Some(Flavor::MariaDb);
const MYSQL: Option<Flavor> = Some(Flavor::MySql);

static EXPECTED_FAILURES: &[ExpectedFailure] = &[
    ExpectedFailure {
        name: "uuid_and_inet_keys_are_looked_up_by_raw_bytes",
        flavor: MARIADB,
        scope: Scope::Tables(|table| {
            ["c_uuid", "c_inet4", "c_inet6"].iter().any(|&name| table.shard_key == Some(name) || table.is_unique(name))
        }),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT, u UUID UNIQUE)
            INSERT INTO t VALUES (1, 'f47ac10b-58cc-4372-a567-0e02b2c3d479')
            INSERT INTO t VALUES (2, 'f47ac10b-58cc-4372-a567-0e02b2c3d479')",
    },
    ExpectedFailure {
        name: "imported_numbers_keep_only_their_printed_digits",
        flavor: BOTH,
        scope: Scope::Statements(|write| write.has(HiddenDigits)),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT, x DOUBLE)
            INSERT INTO t VALUES (1, 0)
            INSERT INTO t SELECT 2, PI() FROM t",
    },
    ExpectedFailure {
        name: "hex_literal_in_a_query_becomes_a_string",
        flavor: BOTH,
        scope: Scope::Statements(|write| write.has(HexLiteralInQuery)),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT, n INT)
            INSERT INTO t VALUES (1, 0)
            INSERT INTO t SELECT 2, 0x03 FROM t",
    },
    ExpectedFailure {
        name: "json_is_carried_as_text",
        flavor: MYSQL,
        scope: Scope::Statements(|write| write.has(JsonDecimal)),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT PRIMARY KEY, j JSON)
            INSERT INTO t VALUES (1, JSON_OBJECT('price', 10.50))
            UPDATE t SET k = 2",
    },
    ExpectedFailure {
        name: "conversion_between_column_types_uses_the_printed_form",
        flavor: BOTH,
        scope: Scope::Statements(|write| {
            write
                .copied_types
                .iter()
                .any(|(from, to)| from.name != to.name && (from.family != to.family || from.family == Family::Other))
        }),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT, z INT(4) ZEROFILL, s VARCHAR(9))
            INSERT INTO t VALUES (1, 7, '')
            INSERT INTO t (k, s) SELECT 2, z FROM t",
    },
    ExpectedFailure {
        name: "child_row_without_a_parent_has_no_shard",
        flavor: BOTH,
        scope: Scope::Replies(Aspect::Error, |write, replies| {
            write.table.placement == Placement::Child
                && replies.actual.error.as_ref().is_some_and(|error| error.message.contains("insert the parent first"))
                && (write.has(MissingParent) || !write.settings.checks_foreign_keys())
        }),
        reproducer: "@ p = SHARDED BY k
            @ c = { parent = 'p', key = 'p_id', parent_key = 'id' }
            CREATE TABLE p (id INT PRIMARY KEY, k INT)
            CREATE TABLE c (p_id INT, FOREIGN KEY (p_id) REFERENCES p (id))
            SET foreign_key_checks = 0
            INSERT INTO c VALUES (5)",
    },
    ExpectedFailure {
        name: "general_path_ignores_sql_safe_updates",
        flavor: BOTH,
        scope: Scope::Statements(|write| {
            let is_general = write.has(OrderBy)
                || (write.has(Ignore) && write.table.placement != Placement::Sharded)
                || write.has(Returning)
                || write.has(VariableChain)
                || write.has(InsertIdChain)
                || write.assigns_unique_column()
                || write.assigns_shard_key()
                || write.table.shard_key == Some("total")
                || write.table.is_unique("total");
            write.settings.get("sql_safe_updates").is_some()
                && (write.has(Update) || write.has(Delete))
                && !write.has(PointFilter)
                && !write.has(Limit)
                && is_general
        }),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT)
            INSERT INTO t VALUES (1), (2)
            SET sql_safe_updates = 1
            UPDATE t SET k = k + 1",
    },
    ExpectedFailure {
        name: "staged_replace_skips_foreign_key_actions",
        flavor: BOTH,
        scope: Scope::Statements(|write| {
            write.has(Replace) && write.has(Collision) && !write.list_enforced_referrers().is_empty()
        }),
        reproducer: "@ p = SHARDED BY id
            @ c = SHARDED BY p_id
            CREATE TABLE p (id INT PRIMARY KEY, u INT UNIQUE)
            CREATE TABLE c (p_id INT, FOREIGN KEY (p_id) REFERENCES p (id) ON DELETE CASCADE)
            INSERT INTO p VALUES (1, 1)
            INSERT INTO c VALUES (1)
            REPLACE INTO p VALUES (1, 1), (2, 2)",
    },
    ExpectedFailure {
        name: "keyed_write_ignores_foreign_key_to_its_own_table",
        flavor: BOTH,
        scope: Scope::Statements(|write| {
            write.table.refers_to_itself()
                && write.settings.checks_foreign_keys()
                && write.has(Delete)
                && !write.has(PointFilter)
        }),
        reproducer: "@ t = GLOBAL
            CREATE TABLE t (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES t (id) ON DELETE CASCADE)
            INSERT INTO t VALUES (1, NULL), (2, 1), (3, NULL)
            DELETE FROM t ORDER BY id LIMIT 2",
    },
    ExpectedFailure {
        name: "ignore_does_not_cover_foreign_key_errors",
        flavor: BOTH,
        scope: Scope::Replies(Aspect::Error, |write, replies| {
            write.has(Ignore) && matches!(replies.get_error_codes(), [None, Some(1451 | 1452)])
        }),
        reproducer: "@ p = GLOBAL
            @ c = SHARDED BY id
            CREATE TABLE p (id INT PRIMARY KEY)
            CREATE TABLE c (id INT, p_id INT, FOREIGN KEY (p_id) REFERENCES p (id))
            INSERT INTO p VALUES (1), (2)
            INSERT INTO c VALUES (1, 1)
            DELETE IGNORE FROM p",
    },
    ExpectedFailure {
        name: "staged_changes_are_applied_out_of_order",
        flavor: BOTH,
        scope: Scope::Replies(Aspect::Error, |write, replies| {
            write.has_all(&[Upsert, MultiRow])
                && write.assigns_unique_column()
                && replies.get_error_codes() == [None, Some(1062)]
        }),
        reproducer: "@ t = SHARDED BY id
            CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE)
            INSERT INTO t VALUES (4, 10), (8, 20)
            INSERT INTO t VALUES (8, 30), (4, 20) ON DUPLICATE KEY UPDATE u = VALUES(u)",
    },
    ExpectedFailure {
        name: "last_insert_id_is_read_once_for_a_statement",
        flavor: BOTH,
        scope: Scope::Statements(|write| write.has(InsertIdChain) && !write.has(PointFilter)),
        reproducer: "@ t = SHARDED BY id
            CREATE TABLE t (id INT PRIMARY KEY, n INT)
            INSERT INTO t VALUES (1, 0), (2, 0)
            UPDATE t SET n = LAST_INSERT_ID(LAST_INSERT_ID() + 1) ORDER BY id",
    },
    ExpectedFailure {
        name: "subquery_misses_the_earlier_rows_of_its_insert",
        flavor: MARIADB,
        scope: Scope::Statements(|write| write.has_all(&[ReadsTarget, MultiRow])),
        reproducer: "@ t = SHARDED BY id
            CREATE TABLE t (id INT, n INT)
            INSERT INTO t VALUES (1, (SELECT COUNT(*) FROM t a)), (2, (SELECT COUNT(*) FROM t b))",
    },
    ExpectedFailure {
        name: "subquery_on_the_written_table_is_not_rejected",
        flavor: MYSQL,
        scope: Scope::Statements(|write| write.has(ReadsTarget)),
        reproducer: "@ t = SHARDED BY id
            CREATE TABLE t (id INT)
            INSERT INTO t VALUES (1), (2)
            DELETE FROM t WHERE id = (SELECT MAX(id) FROM t)",
    },
    ExpectedFailure {
        name: "key_expression_is_evaluated_without_the_column_default",
        flavor: BOTH,
        scope: Scope::Statements(|write| {
            write.has(ReadsOwnDefault) && (write.table.shard_key == Some("owner") || write.table.is_unique("owner"))
        }),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT DEFAULT 2)
            INSERT INTO t SET k = k + 1",
    },
    ExpectedFailure {
        name: "upsert_subquery_loses_its_correlation",
        flavor: BOTH,
        scope: Scope::Replies(Aspect::Error, |write, replies| {
            write.has(CorrelatedUpsert) && replies.get_error_codes()[1] == Some(1054)
        }),
        reproducer: "@ s = SHARDED BY k
            @ t = SHARDED BY k
            CREATE TABLE s (k INT)
            CREATE TABLE t (k INT PRIMARY KEY, n INT)
            INSERT INTO t VALUES (1, 0) ON DUPLICATE KEY UPDATE n = (SELECT COUNT(*) FROM s WHERE s.k = t.k)",
    },
    ExpectedFailure {
        name: "row_alias_columns_miss_the_columns_that_the_proxy_adds",
        flavor: MYSQL,
        scope: Scope::Replies(Aspect::Error, |write, replies| {
            write.has(RowAliasColumns) && replies.get_error_codes()[1] == Some(1353)
        }),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, k INT)
            INSERT INTO t (k) VALUES (1) AS given (new_k) ON DUPLICATE KEY UPDATE id = id",
    },
    ExpectedFailure {
        name: "strict_mode_is_inferred_from_warnings",
        flavor: BOTH,
        scope: Scope::Statements(|write| {
            write.settings.is_strict()
                && !write.has(Ignore)
                && ((write.has(DivisionByZero) && write.settings.get("max_error_count").is_some())
                    || (write.has(GroupConcat) && write.settings.get("group_concat_max_len").is_some()))
        }),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT, n INT)
            INSERT INTO t VALUES (1, 0)
            SET max_error_count = 0
            INSERT INTO t SELECT 2, 1 DIV n FROM t",
    },
    ExpectedFailure {
        name: "stage_checks_only_the_final_value_of_a_unique_key",
        flavor: BOTH,
        scope: Scope::Statements(|write| write.has_all(&[IncrementsKey, MultiRow])),
        reproducer: "@ t = SHARDED BY id
            CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE)
            INSERT INTO t VALUES (1, 10), (2, 11)
            INSERT INTO t VALUES (1, NULL), (1, NULL) ON DUPLICATE KEY UPDATE u = u + 1",
    },
    ExpectedFailure {
        name: "query_of_one_row_is_inserted_as_a_single_row_of_values",
        flavor: BOTH,
        scope: Scope::Replies(Aspect::Error, |write, replies| {
            write.has(Select)
                && replies.get_error_codes() == [None, Some(1048)]
                && (write.has(Upsert) || replies.get_expected_info().starts_with("Records: 1 "))
        }),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT, n INT NOT NULL)
            INSERT INTO t VALUES (1, 1)
            SET sql_mode = ''
            INSERT INTO t SELECT 2, NULL FROM t",
    },
    ExpectedFailure {
        name: "stage_reports_a_later_bad_row_before_a_foreign_key_error",
        flavor: BOTH,
        scope: Scope::Replies(Aspect::Error, |_, replies| {
            matches!(replies.get_error_codes()[0], Some(1451 | 1452)) && replies.are_row_errors()
        }),
        reproducer: "@ p = GLOBAL
            @ c = SHARDED BY id
            CREATE TABLE p (id INT PRIMARY KEY)
            CREATE TABLE c (id INT, p_id INT, FOREIGN KEY (p_id) REFERENCES p (id))
            INSERT INTO c VALUES (1, 9), (2, 'x')",
    },
    ExpectedFailure {
        name: "stage_resolves_a_duplicate_before_checking_foreign_keys",
        flavor: BOTH,
        scope: Scope::Statements(|write| {
            write.has_all(&[Upsert, MissingParent, Collision]) && write.settings.checks_foreign_keys()
        }),
        reproducer: "@ p = GLOBAL
            @ c = SHARDED BY id
            CREATE TABLE p (id INT PRIMARY KEY)
            CREATE TABLE c (id INT, p_id INT, PRIMARY KEY (p_id, id), u INT UNIQUE, FOREIGN KEY (p_id) REFERENCES p (id))
            INSERT INTO p VALUES (1)
            INSERT INTO c VALUES (1, 1, 5)
            INSERT INTO c VALUES (2, 9, 5) ON DUPLICATE KEY UPDATE u = 6",
    },
    ExpectedFailure {
        name: "moved_row_rechecks_an_unchanged_foreign_key",
        flavor: BOTH,
        scope: Scope::Replies(Aspect::Error, |write, replies| {
            write.assigns_shard_key()
                && write.settings.checks_foreign_keys()
                && replies.get_error_codes() == [None, Some(1452)]
        }),
        reproducer: "@ p = GLOBAL
            @ c = SHARDED BY k
            CREATE TABLE p (id INT PRIMARY KEY)
            CREATE TABLE c (k INT, p_id INT, FOREIGN KEY (p_id) REFERENCES p (id))
            1> SET foreign_key_checks = 0
            1> INSERT INTO c VALUES (1, 9)
            UPDATE c SET k = 2",
    },
    ExpectedFailure {
        name: "insert_id_of_an_upsert_with_given_ids_is_inferred",
        flavor: BOTH,
        scope: Scope::Replies(Aspect::InsertId, |write, _| {
            write.has_all(&[Upsert, MultiRow]) && write.table.has_auto_increment
        }),
        reproducer: "@ t = GLOBAL
            CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, u INT UNIQUE, n INT)
            INSERT INTO t VALUES (1, 1, 0)
            INSERT INTO t VALUES (2, 2, 0), (3, 1, 0) ON DUPLICATE KEY UPDATE n = 1",
    },
    ExpectedFailure {
        name: "staged_load_warns_twice_of_an_enum_error_value",
        flavor: BOTH,
        scope: Scope::Replies(Aspect::WarningCount, |write, replies| {
            let [expected, actual] = replies.get_warning_counts();
            write.has(Load) && write.written_types.iter().any(|kind| kind.name == "c_enum") && actual > expected
        }),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT, u INT UNIQUE, e ENUM('a'))
            LOAD DATA LOCAL INFILE 'rows' INTO TABLE t FIELDS TERMINATED BY '|' <<< 1|1|b",
    },
    ExpectedFailure {
        name: "enum_error_value_is_copied_as_text",
        flavor: BOTH,
        scope: Scope::Statements(|write| write.has(EnumErrorValue) && !write.has(Join)),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT, e ENUM('a', ''))
            INSERT IGNORE INTO t VALUES (1, 'b')
            INSERT INTO t SELECT 2, e FROM t",
    },
    ExpectedFailure {
        name: "with_before_a_write_is_not_parsed",
        flavor: MYSQL,
        scope: Scope::Replies(Aspect::Error, |write, replies| {
            write.has(CommonTableExpression) && replies.get_error_codes()[1] == Some(1064)
        }),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT)
            WITH c AS (SELECT 1 k) DELETE FROM t WHERE k IN (SELECT k FROM c)",
    },
    ExpectedFailure {
        name: "parameter_is_converted_like_a_literal",
        flavor: MYSQL,
        scope: Scope::Statements(|write| {
            let is_bound = |kind: &&Type| {
                kind.family == Family::Text
                    && !kind.sql.contains("utf")
                    && kind.sql.contains("COLLATE")
                    && write.sql.contains(&format!("«{}»", kind.list_invalid_values()[0]))
            };
            write.written_types.iter().any(is_bound)
        }),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT, s VARCHAR(9) CHARACTER SET latin1)
            INSERT IGNORE INTO t VALUES (1, «'中'»)",
    },
    ExpectedFailure {
        name: "deprecation_warning_follows_the_statement_that_shards_receive",
        flavor: MYSQL,
        scope: Scope::Replies(Aspect::WarningCount, |write, replies| {
            let ([expected, actual], call_count) = (
                replies.get_warning_counts(),
                (write.sql.matches("= VALUES(").count() + write.sql.matches(":=").count()) as u16,
            );
            let has_no_row = replies.get_expected_info().starts_with("Records: 0 ");
            // Without the warnings' text, the proxy cannot tell that a further shard or batch repeats one.
            let is_repeated = write.settings.get("max_error_count").is_some() && call_count > 0 && actual > expected;
            is_repeated
                || (write.has(Prepared) && actual == expected + call_count)
                || (has_no_row && expected == actual + call_count)
        }),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT PRIMARY KEY, n INT)
            INSERT INTO t VALUES («1», 1) ON DUPLICATE KEY UPDATE n = VALUES(n)",
    },
    ExpectedFailure {
        name: "each_shard_evaluates_rows_that_the_limit_of_a_query_drops",
        flavor: MYSQL,
        scope: Scope::Replies(Aspect::WarningCount, |write, replies| {
            let [expected, actual] = replies.get_warning_counts();
            write.has(DivisionByZero) && write.sql.contains(" LIMIT ") && actual > expected
        }),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT PRIMARY KEY, n INT)
            INSERT INTO t VALUES (1, 1), (2, 0)
            INSERT IGNORE INTO t SELECT k + 10, 1 DIV n FROM t ORDER BY k LIMIT 1",
    },
    ExpectedFailure {
        name: "staged_load_counts_a_record_that_fails_a_check",
        flavor: MARIADB,
        scope: Scope::Replies(Aspect::InfoText, |write, replies| {
            let record_count = write.sql.split_once(FILE_SEPARATOR).map(|(_, file)| file.matches(';').count());
            record_count.is_some_and(|count| !replies.get_expected_info().starts_with(&format!("Records: {count} ")))
        }),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT, u INT UNIQUE, CHECK (u <> 2))
            LOAD DATA LOCAL INFILE 'rows' INTO TABLE t FIELDS TERMINATED BY '|' LINES TERMINATED BY ';' <<< 1|1;2|2;",
    },
    ExpectedFailure {
        name: "batch_of_one_row_loses_the_notes_before_its_check_failure",
        flavor: MARIADB,
        scope: Scope::Replies(Aspect::WarningCount, |write, replies| {
            let [expected, actual] = replies.get_warning_counts();
            write.has_all(&[Load, InvalidJson]) && actual < expected
        }),
        reproducer: "@ t = SHARDED BY k
            CREATE TABLE t (k INT, j JSON)
            INSERT INTO t VALUES (1, NULL)
            INSERT IGNORE INTO t SELECT 2, '{' FROM t",
    },
    ExpectedFailure {
        name: "copies_ignore_a_foreign_key_error_independently",
        flavor: BOTH,
        scope: Scope::Statements(|write| {
            let is_restricted = write.list_enforced_referrers().iter().any(|key| key.on_update == "RESTRICT");
            write.has_all(&[Upsert, Ignore]) && write.assigns("id") && is_restricted
        }),
        reproducer: "@ p = GLOBAL
            @ c = SHARDED BY id
            CREATE TABLE p (id INT PRIMARY KEY)
            CREATE TABLE c (id INT, p_id INT, FOREIGN KEY (p_id) REFERENCES p (id))
            INSERT INTO p VALUES (1)
            INSERT INTO c VALUES (2, 1)
            INSERT IGNORE INTO p VALUES (1) ON DUPLICATE KEY UPDATE id = 2",
    },
];

fn list_failures() -> impl Iterator<Item = &'static ExpectedFailure> {
    EXPECTED_FAILURES.iter().filter(|failure| failure.flavor.is_none_or(|flavor| flavor == install().flavor))
}

pub fn covers_table(table: &Table) -> bool {
    list_failures().any(|failure| matches!(failure.scope, Scope::Tables(covers) if covers(table)))
}

/// The name of an expected failure because of which `write` must not run.
pub fn find_skipping_failure(write: &Write<'_>) -> Option<&'static str> {
    let found = list_failures().find(|failure| matches!(failure.scope, Scope::Statements(covers) if covers(write)));
    found.map(|failure| failure.name)
}

/// The name of an expected failure that explains why `replies` differ in `aspect`.
pub fn find_expected_reply(aspect: Aspect, write: &Write<'_>, replies: &Replies) -> Option<&'static str> {
    let found = list_failures().find(
        |failure| matches!(failure.scope, Scope::Replies(own, covers) if own == aspect && covers(write, replies)),
    );
    found.map(|failure| failure.name)
}

fn expand_layout(layout: &str) -> String {
    match layout.split_once("SHARDED BY ") {
        Some((name, key)) => format!("{name}{{ nodes = ['dn$0-3'], plugin = 'mod', key = '{key}' }}"),
        None => layout.replace("GLOBAL", "{ nodes = ['dn$0-3'], global = true }"),
    }
}

#[test]
fn expected_failures_still_differ() {
    let check_failure = |failure: &ExpectedFailure| {
        let mut script = Script::parse(failure.reproducer);
        script.layouts = script.layouts.iter().map(|layout| expand_layout(layout)).collect();
        let (name, last_index) = (failure.name, script.steps.len() - 1);
        match replay_script(script) {
            None => Some(format!("{name} is fixed; delete its entry")),
            Some((index, difference)) if index < last_index => {
                Some(format!("{name} differs early, at step {index}: {difference}"))
            }
            Some((_, difference)) => {
                println!("{name}: {difference}");
                None
            }
        }
    };
    let problems: Vec<_> = list_failures().filter_map(check_failure).collect();
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}
