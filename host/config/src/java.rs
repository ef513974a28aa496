//! The Java conventions that Mycat's and TDDL's files share.

use crate::Origin;
use crate::problems::Report;

pub fn flag(name: &str, value: &str, origin: &Origin, report: &Report) -> Option<bool> {
    let flag = value.to_ascii_lowercase().parse().ok();
    flag.or_else(|| report.fail(origin, format!("`{name}` must be true or false"), "write one of them"))
}

pub fn integer(name: &str, value: &str, origin: &Origin, report: &Report) -> Option<i64> {
    value.parse().ok().or_else(|| report.fail(origin, format!("`{name}` must be a whole number"), "write only digits"))
}

/// The key and value on a trimmed line of a properties file.
pub fn property(line: &str) -> Option<(&str, &str)> {
    let (key, rest) = line.split_once(['=', ':', ' ', '\t']).filter(|_| !line.starts_with(['#', '!']))?;
    let rest = rest.trim_start();
    let separated_by_blank = line[key.len()..].starts_with([' ', '\t']);
    Some((key, rest.strip_prefix(['=', ':']).filter(|_| separated_by_blank).unwrap_or(rest).trim_start()))
}

pub fn require_mysql(db_type: &str, origin: &Origin, report: &Report) {
    if !["mysql", "mariadb"].iter().any(|known| known.eq_ignore_ascii_case(db_type)) {
        report.problem(origin, format!("`{db_type}` servers are not supported"), "keep only MySQL and MariaDB servers");
    }
}

pub fn refuse_init_sql(origin: &Origin, report: &Report) {
    let fix = "make what it sets the server's default, or set it in the application; then remove it";
    report.problem(origin, "`connectionInitSql` cannot be honoured", fix);
}

pub struct JdbcUrl<'a> {
    pub address: &'a str,
    pub database: &'a str,
}

/// Reads `jdbc:mysql://host:port/database?options`. The options may hold a password, so no message quotes the URL.
pub fn jdbc_url<'a>(url: &'a str, origin: &Origin, report: &Report) -> Option<JdbcUrl<'a>> {
    let Some(rest) = ["jdbc:mysql://", "jdbc:mariadb://"].iter().find_map(|scheme| url.strip_prefix(scheme)) else {
        return report.fail(origin, "this is not a URL of one MySQL server", "write it as jdbc:mysql://host:port/...");
    };
    let (place, options) = rest.split_once('?').unwrap_or((rest, ""));
    let asks_for_tls = |option: &str| {
        let option = option.to_ascii_lowercase();
        ["usessl=true", "requiressl=true", "sslmode=required", "sslmode=verify"]
            .iter()
            .any(|tls| option.starts_with(tls))
    };
    if options.split('&').any(asks_for_tls) {
        let fix = "remove the option, run `shardcat import`, and set the group's `tls` in the TOML file";
        return report.fail(origin, "this URL asks for TLS, with a Java trust store", fix);
    }
    if !options.is_empty() {
        report.ignored("JDBC URL options");
    }
    let (address, database) = place.split_once('/').unwrap_or((place, ""));
    Some(JdbcUrl { address, database })
}
