//! Session settings. Each changes what some write stores, so one that leaks to another session makes a difference.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use shardcat_testbed::Flavor;
use shardcat_tests::install;

/// A variable that is listed several times is set more often.
const ASSIGNMENTS: [(&str, &[&str]); 15] = [
    ("sql_mode", &["''", "'ALLOW_INVALID_DATES'", "'NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH'"]),
    ("sql_mode", &["'TRADITIONAL'", "'ANSI,STRICT_ALL_TABLES'", "'NO_AUTO_VALUE_ON_ZERO,STRICT_TRANS_TABLES'"]),
    ("sql_mode", &["''"]),
    ("time_zone", &["'+05:30'", "'-11:00'", "'+00:00'"]),
    ("time_zone", &["'+13:00'"]),
    ("foreign_key_checks", &["0", "OFF"]),
    ("foreign_key_checks", &["0", "1"]),
    ("sql_safe_updates", &["1"]),
    ("sql_select_limit", &["1", "0"]),
    ("div_precision_increment", &["0", "12"]),
    ("auto_increment_increment", &["3"]),
    ("group_concat_max_len", &["4"]),
    ("max_error_count", &["0", "1"]),
    ("collation_connection", &["'utf8mb4_bin'"]),
    ("character_set_results", &["'latin1'", "NULL"]),
];

/// The variables that a session has set, with their values as SQL.
#[derive(Clone, Debug, Default)]
pub struct Settings(BTreeMap<&'static str, &'static str>);

impl Settings {
    pub fn get(&self, name: &str) -> Option<&'static str> {
        self.0.get(name).copied()
    }

    pub fn checks_foreign_keys(&self) -> bool {
        !matches!(self.get("foreign_key_checks"), Some("0" | "OFF"))
    }

    pub fn is_strict(&self) -> bool {
        self.get("sql_mode").is_none_or(|mode| mode.contains("STRICT") || mode.contains("TRADITIONAL"))
    }

    /// A SET statement that changes a variable, or returns one to its default.
    pub fn generate_change(&mut self, random: &mut StdRng) -> String {
        let names: Vec<_> = self.0.keys().copied().filter(|name| !name.starts_with(['c'])).collect();
        if let Some(name) = names.choose(random).filter(|_| random.random_range(0..4) < names.len()) {
            self.0.remove(name);
            // MySQL takes DEFAULT for 0 here.
            let is_misread = *name == "foreign_key_checks" && install().flavor == Flavor::MySql;
            return format!("SET {name} = {}", if is_misread { "1" } else { "DEFAULT" });
        }
        let (name, values) = ASSIGNMENTS.choose(random).expect("a variable");
        let value = values.choose(random).expect("a value");
        self.0.insert(name, value);
        format!("SET {name} = {value}")
    }
}

/// Both sides need the same `NOW()`.
pub fn generate_clock(random: &mut StdRng) -> String {
    format!(
        "SET timestamp = {}.25, @number = {}",
        random.random_range(1_600_000_000..1_700_000_000),
        random.random_range(1..9)
    )
}
