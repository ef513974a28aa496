//! A session's variables. A server evaluates what sets them, and the proxy reads the values back and keeps them.

use std::rc::Rc;

use shardcat_catalog::Catalog;
use shardcat_cluster::{Connection, Settings};
use shardcat_plan::Variable;
use shardcat_plan::routing::Conversions;
use shardcat_sql::{Charset, Dialect, Kind, Statement, quote};
use shardcat_wire::{ColumnFlags, ColumnType, ResultColumn, SqlError, code};

use crate::{Identity, Session};

/// The servers' default `session_track_system_variables`.
const TRACKED: &str = "autocommit,character_set_client,character_set_connection,character_set_results,time_zone";
const MAX_BYTES: usize = 64 << 20;
/// A merge reads one server while the others wait, for as long as the client takes.
const SERVER_WRITE_TIMEOUT: &str = "86400";

/// The settings, and what follows from them.
#[derive(Clone)]
pub(crate) struct Variables {
    pub settings: Rc<Settings>,
    pub dialect: Dialect,
    pub conversions: Conversions,
    pub select_limit: Option<u64>,
    pub zero_is_an_id: bool,
    /// Differs between sessions that cannot share plans.
    pub plan_key: String,
}

/// What a statement left in the variables that it may have changed.
#[derive(Default)]
pub(crate) struct Readback {
    settings: Vec<(String, Option<String>)>,
    autocommit: Option<String>,
    insert_id: Option<u64>,
    found_rows: Option<u64>,
}

pub(crate) fn initial_settings(charset: &str, collation: &str, found_rows: bool) -> Rc<Settings> {
    let names =
        [("character_set_client", charset), ("character_set_results", charset), ("collation_connection", collation)];
    let names = names.map(|(variable, name)| (variable, Some(format!("'{name}'"))));
    Settings::new(found_rows).with(names.into_iter().chain([("net_write_timeout", Some(SERVER_WRITE_TIMEOUT.into()))]))
}

impl Variables {
    pub fn at_login(catalog: &Catalog, identity: &Identity) -> Self {
        let known =
            catalog.server().collations.get(&identity.collation.into()).filter(|(_, charset)| !is_wide(charset));
        let (collation, charset) =
            known.map_or(("utf8mb4_general_ci", "utf8mb4"), |(collation, charset)| (collation, charset));
        Self::new(with_collated_results(&initial_settings(charset, collation, identity.found_rows), catalog), catalog)
    }

    fn new(settings: Rc<Settings>, catalog: &Catalog) -> Self {
        let text = |name| settings.get(name).map(|value| value.trim_matches('\''));
        let sql_mode = text("sql_mode").unwrap_or(&catalog.server().sql_mode);
        let (charset, collation) =
            (text("character_set_client").unwrap_or_default(), text("collation_connection").unwrap_or_default());
        Self {
            dialect: Dialect::new(&catalog.server().version, sql_mode, Charset::named(charset)),
            conversions: Conversions {
                own_time_zone: text("time_zone").is_some(),
                recodes_strings: collation.split('_').next() != Some(charset),
                empty_is_null: sql_mode.contains("EMPTY_STRING_IS_NULL"),
            },
            select_limit: text("sql_select_limit")
                .and_then(|limit| limit.parse().ok())
                .filter(|&limit| limit < u64::MAX),
            zero_is_an_id: sql_mode.contains("NO_AUTO_VALUE_ON_ZERO"),
            plan_key: [charset, collation, &mode_key(sql_mode)].join(" "),
            settings,
        }
    }

    /// These with the clock stopped, so that every shard of a statement reads the same time.
    pub fn at_one_instant(&self) -> Self {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        let own = self.settings.get("timestamp").map(str::to_owned);
        let instant = own.unwrap_or_else(|| format!("{}.{:06}", now.as_secs(), now.subsec_micros()));
        Self { settings: self.settings.with([("timestamp", Some(instant))]), ..self.clone() }
    }
}

/// After a login or SET NAMES, MySQL labels results with the connection's collation, which only its id can set.
fn with_collated_results(settings: &Settings, catalog: &Catalog) -> Rc<Settings> {
    let text = |name| settings.get(name).map(|value| value.trim_matches('\''));
    let wanted = text("collation_connection").zip(text("character_set_results"));
    let found =
        catalog.server().collations.iter().find(|(_, (collation, charset))| wanted == Some((collation, charset)));
    let found = found.filter(|_| !catalog.server().version.contains("MariaDB"));
    settings.with(found.map(|(id, _)| ("character_set_results", Some(id.to_string()))))
}

/// Short, because it is hashed for every statement.
fn mode_key(sql_mode: &str) -> String {
    ["ANSI_QUOTES", "NO_BACKSLASH_ESCAPES", "PIPES_AS_CONCAT", "PAD_CHAR"]
        .map(|mode| if sql_mode.contains(mode) { "1" } else { "0" })
        .concat()
}

/// In these even digits are not ASCII.
fn is_wide(charset: &str) -> bool {
    ["ucs2", "utf16", "utf32"].iter().any(|wide| charset.contains(wide))
}

/// After a failed statement the session takes only the user variables.
pub(crate) async fn read_back(
    connection: &mut Connection,
    changes: &[Variable],
    succeeded: bool,
) -> Result<Readback, SqlError> {
    let mut readback = Readback::default();
    // A SET can fail after it has assigned some of its system variables.
    if !succeeded && changes.iter().any(|variable| matches!(variable, Variable::System(_) | Variable::Reset(_))) {
        connection.mark_dirty();
    }
    let mut wanted = Vec::new();
    for variable in changes.iter().filter(|variable| succeeded || matches!(variable, Variable::User(_))) {
        match variable {
            Variable::User(name) => wanted.push((variable, format_user_variable(name))),
            Variable::System(name) => wanted.push((variable, format!("@@session.{name}"))),
            Variable::Autocommit => wanted.push((variable, Variable::AUTOCOMMIT_STAND_IN.into())),
            Variable::InsertId => wanted.push((variable, "LAST_INSERT_ID()".into())),
            Variable::FoundRows => wanted.push((variable, "FOUND_ROWS()".into())),
            Variable::Reset(name) => readback.settings.push((name.clone(), None)),
        }
    }
    if !wanted.is_empty() {
        // As binary, so that the session's result character set does not touch them.
        let columns =
            wanted.iter().map(|(_, sql)| format!("{sql}, CAST({sql} AS BINARY), CAST(COLLATION({sql}) AS BINARY)"));
        let result = connection.query(format!("SELECT {} LIMIT 1", columns.collect::<Vec<_>>().join(", "))).await;
        let result = result.inspect_err(|_| connection.taint())?;
        for (((variable, sql), cells), formats) in
            wanted.into_iter().zip(result.first().as_chunks::<3>().0).zip(result.columns.as_chunks::<3>().0)
        {
            let (value, text) = (cells[1], cells[1].map(String::from_utf8_lossy));
            let number = text.as_ref().and_then(|text| text.parse().ok());
            match variable {
                Variable::User(_) => {
                    let collation = cells[2].unwrap_or_default();
                    let literal = value.map(|value| user_value(value, formats[0], collation));
                    readback.settings.push((sql, literal.or_else(|| format_typed_null(formats[0], collation))));
                }
                Variable::System(name) => {
                    readback.settings.push((name.clone(), Some(system_value(name, value, formats[0]))))
                }
                Variable::Autocommit => {
                    readback.autocommit = Some(text.map_or("NULL".into(), |text| text.to_ascii_uppercase()))
                }
                Variable::InsertId => readback.insert_id = number,
                Variable::FoundRows => readback.found_rows = number,
                Variable::Reset(_) => {}
            }
        }
    }
    connection.record_assignments(&readback.settings);
    Ok(readback)
}

/// The name under which [`Settings`] has the variable.
pub(crate) fn format_user_variable(name: &str) -> String {
    format!("@{}", quote::name(&[name]))
}

fn user_value(value: &[u8], format: ResultColumn, collation: &[u8]) -> String {
    let (text, collation) = (String::from_utf8_lossy(value), String::from_utf8_lossy(collation));
    match format.kind {
        ColumnType::MYSQL_TYPE_DOUBLE if !text.contains('e') => format!("{text}e0"),
        ColumnType::MYSQL_TYPE_NEWDECIMAL if !text.contains('.') => format!("CAST({text} AS DECIMAL(65))"),
        kind if kind.is_numeric_type()
            && format.flags.contains(ColumnFlags::UNSIGNED_FLAG)
            && !text.contains(['.', 'e']) =>
        {
            format!("CAST({text} AS UNSIGNED)")
        }
        kind if kind.is_numeric_type() => text.into_owned(),
        _ => format!("{} COLLATE `{collation}`", quote::string(value, collation.split('_').next().unwrap_or_default())),
    }
}

/// A user variable that is NULL still has a type. None if it was never assigned, which is reported as a VARCHAR.
fn format_typed_null(format: ResultColumn, collation: &[u8]) -> Option<String> {
    let collation = String::from_utf8_lossy(collation);
    Some(match format.kind {
        ColumnType::MYSQL_TYPE_VAR_STRING => return None,
        ColumnType::MYSQL_TYPE_DOUBLE => "NULL + 0e0".into(),
        ColumnType::MYSQL_TYPE_NEWDECIMAL => "CAST(NULL AS DECIMAL)".into(),
        kind if kind.is_numeric_type() => "CAST(NULL AS SIGNED)".into(),
        _ => format!("CONVERT(NULL USING {}) COLLATE `{collation}`", collation.split('_').next().unwrap_or_default()),
    })
}

fn system_value(name: &str, value: Option<&[u8]>, format: ResultColumn) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_,:+-/=.* ".contains(byte);
    match value {
        None => "NULL".into(),
        Some(b"") if name == "character_set_results" => "NULL".into(),
        Some(value) if format.kind.is_numeric_type() => String::from_utf8_lossy(value).into_owned(),
        Some(value) if !value.is_empty() && value.iter().all(is_plain) => {
            format!("'{}'", String::from_utf8_lossy(value))
        }
        Some(value) => quote::string(value, "utf8mb4"),
    }
}

impl Session {
    /// Keeps `statement` from reading a user variable that a trigger assigned for another client.
    pub(crate) fn isolate_user_variables(&mut self, statement: &Statement<'_>) {
        let mut tokens =
            statement.all().tokens().filter(|&token| statement.kind(token) == Kind::UserVariable).peekable();
        if tokens.peek().is_none() {
            return;
        }
        let mut settings = self.variables.settings.clone();
        if settings.owner.is_none() {
            settings = settings.with_owner(self.facts.identity.connection_id);
        }
        // The connections of an open transaction cannot be reset.
        if self.transaction.is_some() {
            let names = tokens.map(|token| format_user_variable(&statement.name(token).to_lowercase()));
            let undefined: Vec<_> = names.filter(|name| name.is_ascii() && settings.get(name).is_none()).collect();
            if !undefined.is_empty() {
                settings = settings.with(undefined.into_iter().map(|name| (name, Some("NULL".to_owned()))));
            }
        }
        if !Rc::ptr_eq(&settings, &self.variables.settings) {
            self.variables = Rc::new(Variables { settings, ..Variables::clone(&self.variables) });
        }
    }

    pub(crate) async fn adopt(&mut self, readback: Readback, catalog: &Catalog) -> Result<(), SqlError> {
        let autocommit = readback.autocommit.map(|value| match value.as_str() {
            "1" | "ON" | "TRUE" | "DEFAULT" => Ok(true),
            "0" | "OFF" | "FALSE" => Ok(false),
            _ => Err(SqlError::new(
                code::BAD_VARIABLE_VALUE,
                format!("Variable 'autocommit' can't be set to the value of '{value}'"),
            )),
        });
        let autocommit = autocommit.transpose()?;
        if !readback.settings.is_empty() {
            let sets = |wanted| readback.settings.iter().any(|(name, _)| name == wanted);
            let sets_names = sets("collation_connection") && sets("character_set_results");
            let settings = self.variables.settings.with(readback.settings.iter().cloned());
            check(&settings)?;
            for (name, value) in &readback.settings {
                let value = value.as_deref().map_or("", |value| value.trim_matches('\''));
                self.track(name, if value == "NULL" { "" } else { value });
            }
            let settings = if sets_names { with_collated_results(&settings, catalog) } else { settings };
            self.variables = Rc::new(Variables::new(settings, catalog));
        }
        self.facts.insert_id = readback.insert_id.unwrap_or(self.facts.insert_id);
        self.found_rows = readback.found_rows.or(self.found_rows);
        if autocommit == Some(true) && !self.facts.autocommit {
            self.commit().await?;
        }
        autocommit.into_iter().for_each(|is_on| self.track("autocommit", if is_on { "ON" } else { "OFF" }));
        self.facts.autocommit = autocommit.unwrap_or(self.facts.autocommit);
        Ok(())
    }

    fn track(&mut self, name: &str, value: &str) {
        if name == "collation_connection" {
            self.track("character_set_connection", value.split('_').next().unwrap_or_default());
        }
        let tracked = self.variables.settings.get("session_track_system_variables").unwrap_or(TRACKED);
        if !name.starts_with('@') && tracked.trim_matches('\'').split(',').any(|it| it == name || it == "*") {
            self.changes.variable(name, value);
        }
    }
}

fn check(settings: &Settings) -> Result<(), SqlError> {
    if ["character_set_results", "collation_connection"].into_iter().any(|name| settings.get(name).is_some_and(is_wide))
    {
        Err(SqlError::unsupported("a session in UCS-2, UTF-16 or UTF-32", "use utf8mb4"))
    } else if settings.get("sql_mode").is_some_and(|modes| modes.contains("ORACLE") || modes.contains("MSSQL")) {
        Err(SqlError::unsupported("an sql_mode with another grammar", "leave out ORACLE and MSSQL"))
    } else if settings.size() > MAX_BYTES {
        Err(SqlError::own(code::USER_LIMIT, format_args!("a session's variables may take {} MB", MAX_BYTES >> 20)))
    } else {
        Ok(())
    }
}
