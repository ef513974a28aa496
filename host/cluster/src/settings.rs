//! A session's variables, and how to bring a connection from one set of them to another.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

/// Independent variables that a connection reads when it logs in, to restore them by value. `DEFAULT` is not
/// reliable: on MySQL 8 it turns `foreign_key_checks` and `unique_checks` off.
pub(crate) const RESTORED_BY_VALUE: [&str; 7] = [
    "foreign_key_checks",
    "net_write_timeout",
    "sql_mode",
    "sql_safe_updates",
    "sql_select_limit",
    "time_zone",
    "unique_checks",
];
/// Independent variables that every session sets, and `timestamp`, whose default is the running clock.
const RESTORED_BY_DEFAULT: [&str; 4] =
    ["character_set_client", "character_set_results", "collation_connection", "timestamp"];

/// Names are SQL, such as `sql_mode` or `` @`total` ``, and so are values.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// First, so that unequal settings are told apart at once.
    fingerprint: u64,
    /// Fixed when a connection logs in.
    pub found_rows: bool,
    /// The id of the session, once it has named a user variable. Triggers can assign those unseen.
    pub owner: Option<u32>,
    /// User variables, and the system variables that are known to change no other variable.
    independent: BTreeMap<String, String>,
    /// All others, in order of assignment. One may be an alias of another (`tx_isolation`), or change it
    /// (`max_join_size` changes `sql_big_selects`), so they are assigned in this order and undone by a reset.
    ordered: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Uncommitted,
    Committed,
    Repeatable,
    Serializable,
}

impl Isolation {
    /// The level in a variable's value or a `SET TRANSACTION` statement, if there is one.
    pub fn named_in(text: &[u8]) -> Option<Self> {
        text.rsplit(|byte| !byte.is_ascii_alphabetic()).find_map(|word| match &word.to_ascii_uppercase()[..] {
            b"UNCOMMITTED" => Some(Self::Uncommitted),
            b"COMMITTED" => Some(Self::Committed),
            b"REPEATABLE" => Some(Self::Repeatable),
            b"SERIALIZABLE" => Some(Self::Serializable),
            _ => None,
        })
    }
}

pub(crate) fn is_user_variable(name: &str) -> bool {
    name.starts_with('@')
}

fn is_independent(name: &str) -> bool {
    is_user_variable(name) || RESTORED_BY_VALUE.contains(&name) || RESTORED_BY_DEFAULT.contains(&name)
}

impl Settings {
    pub fn new(found_rows: bool) -> Self {
        Self { found_rows, ..Self::default() }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.independent.get(name).map(String::as_str).or_else(|| self.get_last_assigned(&[name]))
    }

    fn get_last_assigned(&self, aliases: &[&str]) -> Option<&str> {
        self.ordered.iter().rfind(|(name, _)| aliases.contains(&name.as_str())).map(|(_, value)| value.as_str())
    }

    /// None gives a variable back its default.
    pub fn with<N: Into<String>>(&self, changes: impl IntoIterator<Item = (N, Option<String>)>) -> Rc<Self> {
        let (mut independent, mut ordered) = (self.independent.clone(), self.ordered.clone());
        for (name, value) in changes {
            let name = name.into();
            if !is_independent(&name) {
                ordered.retain(|(assigned, _)| *assigned != name);
                ordered.extend(value.map(|value| (name, value)));
            } else if let Some(value) = value {
                independent.insert(name, value);
            } else {
                independent.remove(&name);
            }
        }
        let mut hasher = DefaultHasher::new();
        (&independent, &ordered).hash(&mut hasher);
        Rc::new(Self {
            fingerprint: hasher.finish(),
            found_rows: self.found_rows,
            owner: self.owner,
            independent,
            ordered,
        })
    }

    pub fn with_owner(&self, session_id: u32) -> Rc<Self> {
        Rc::new(Self { owner: Some(session_id), ..self.clone() })
    }

    /// None leaves it to the server.
    pub fn isolation(&self) -> Option<Isolation> {
        Isolation::named_in(self.get_last_assigned(&["transaction_isolation", "tx_isolation"])?.as_bytes())
    }

    pub fn is_read_only(&self) -> bool {
        matches!(self.get_last_assigned(&["transaction_read_only", "tx_read_only"]), Some("1" | "ON" | "'ON'"))
    }

    pub fn size(&self) -> usize {
        let ordered = self.ordered.iter().map(|(name, value)| (name, value));
        self.independent.iter().chain(ordered).map(|(name, value)| name.len() + value.len()).sum()
    }

    /// Whether assignments alone may leave a trace of `current`. A user variable that is set to NULL keeps its type.
    pub(crate) fn needs_reset_from(&self, current: &Self) -> bool {
        let mut user_variables = current.independent.keys().take_while(|name| is_user_variable(name));
        !self.ordered.starts_with(&current.ordered) || user_variables.any(|name| !self.independent.contains_key(name))
    }

    /// The variables of `current` that these settings lack, and that have no recorded initial value.
    pub(crate) fn list_stale_variables<'a>(&self, current: &'a Self) -> Vec<&'a str> {
        current.ordered.iter().map(|(name, _)| name.as_str()).filter(|name| self.get(name).is_none()).collect()
    }

    /// The SQL for the value that a variable returns to, if these are a connection's settings at login.
    pub(crate) fn get_initial_value(&self, name: &str) -> &str {
        self.get(name).unwrap_or(if is_user_variable(name) { "NULL" } else { "DEFAULT" })
    }

    /// The SET that follows the restoration of [`Self::list_stale_variables`]. None if there is nothing to change.
    pub(crate) fn build_set_statement(&self, current: &Self, initial: &Self) -> Option<String> {
        let stale = current.independent.keys().filter(|name| !self.independent.contains_key(*name));
        let restored = stale.map(|name| (name, initial.get_initial_value(name)));
        let changed = self.independent.iter().filter(|(name, value)| current.independent.get(*name) != Some(value));
        // Restoring a stale variable may have changed any of the others.
        let unchanged_count = if self.list_stale_variables(current).is_empty() {
            self.ordered.iter().zip(&current.ordered).take_while(|(ours, theirs)| ours == theirs).count()
        } else {
            0
        };
        let replayed = self.ordered[unchanged_count..].iter().map(|(name, value)| (name, value));
        let assigned = changed.chain(replayed).map(|(name, value)| (name, value.as_str()));
        let assignments: Vec<_> = restored.chain(assigned).map(|(name, value)| format!("{name} = {value}")).collect();
        (!assignments.is_empty()).then(|| format!("SET {}", assignments.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_settings(assignments: &[(&str, &str)]) -> Rc<Settings> {
        Settings::default().with(assignments.iter().map(|&(name, value)| (name, Some(value.to_owned()))))
    }

    #[test]
    fn independent_variables_return_to_their_values_at_login() {
        let initial = build_settings(&[("foreign_key_checks", "1")]);
        let theirs = build_settings(&[("foreign_key_checks", "0"), ("sql_mode", "''"), ("timestamp", "7")]);
        let ours = build_settings(&[("sql_mode", "''"), ("@`b`", "2")]);
        assert!(!ours.needs_reset_from(&theirs) && theirs.needs_reset_from(&ours));
        assert_eq!(
            ours.build_set_statement(&theirs, &initial).unwrap(),
            "SET foreign_key_checks = 1, timestamp = DEFAULT, @`b` = 2"
        );
        assert_eq!(ours.build_set_statement(&ours, &initial), None);
    }

    #[test]
    fn other_variables_are_replayed_in_order_of_assignment() {
        let earlier = build_settings(&[("tx_isolation", "'READ-UNCOMMITTED'")]);
        let later = earlier.with([("transaction_isolation", Some("'SERIALIZABLE'".to_owned()))]);
        assert_eq!(
            later.build_set_statement(&Settings::default(), &Settings::default()).unwrap(),
            "SET tx_isolation = 'READ-UNCOMMITTED', transaction_isolation = 'SERIALIZABLE'"
        );
        assert!(!later.needs_reset_from(&earlier) && earlier.needs_reset_from(&later));
        assert_eq!(later.isolation(), Some(Isolation::Serializable));
        let last = later.with([("tx_isolation", Some("'READ-COMMITTED'".to_owned()))]);
        assert_eq!(last.isolation(), Some(Isolation::Committed));
    }
}
