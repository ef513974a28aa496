//! Sends operations to a running proxy's admin port, and shows the answers.

use std::convert::Infallible;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder, Row};
use shardcat_config::BackendTls;
use shardcat_control::{Answer, Operation, TableName, ssl_options};
use tokio::time::{sleep, timeout};

const FORM: &str = "mysql://user:password@host:9066";
const DEFAULT_PORT: u16 = 9066;
const CONNECT_LIMIT: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Remote {
    /// The proxy's admin port, as mysql://user:password@host:port
    #[arg(long, global = true, env = "SHARDCAT_ADMIN", hide_env_values = true, value_name = "URL")]
    admin: Option<String>,
    /// Use TLS, and trust the certificates in this PEM file
    #[arg(long, global = true, env = "SHARDCAT_ADMIN_CA", value_name = "FILE")]
    admin_ca: Option<PathBuf>,
}

impl Remote {
    pub async fn perform(&self, operation: &impl ToString) -> Result<Answer> {
        let mut conn = self.connect().await?;
        let answer = tokio::select! {
            answer = ask(&mut conn, operation) => answer?,
            never = self.show_progress() => match never {},
        };
        conn.disconnect().await.ok();
        Ok(answer)
    }

    /// Fails if anything is still wrong afterwards.
    pub async fn verify(&self, table: Option<TableName>, repair: bool) -> Result<ExitCode> {
        let answer = self.perform(&Operation::Verify { table, repair }).await?;
        print(&answer)?;
        let is_fault = |(column, cell): (&String, &Option<String>)| {
            ["misplaced", "differing"].contains(&column.as_str()) && cell.as_deref() != Some("0")
        };
        if !answer.rows.iter().any(|row| answer.columns.iter().zip(row).any(is_fault)) {
            return Ok(ExitCode::SUCCESS);
        }
        eprintln!("{}", if repair { "Some rows could not be mended." } else { "Repeat with --repair to mend these." });
        Ok(ExitCode::FAILURE)
    }

    pub async fn connect(&self) -> Result<Conn> {
        let url = self
            .admin
            .as_deref()
            .with_context(|| format!("name the proxy with --admin or SHARDCAT_ADMIN, as {FORM}"))?;
        // The parser's own message may quote the password.
        let options = Opts::from_url(url).map_err(|_| anyhow!("the proxy's address is not of the form {FORM}"))?;
        ensure!(options.user().is_some(), "the proxy's address names no user. Write it as {FORM}");
        let has_port = url.rsplit('@').next().is_some_and(|host| host.contains(&format!(":{}", options.tcp_port())));
        let port = if has_port { options.tcp_port() } else { DEFAULT_PORT };
        let address = format!("{}:{port}", options.ip_or_hostname());
        let mut options = OptsBuilder::from_opts(options).tcp_port(port).prefer_socket(false);
        if self.admin_ca.is_some() {
            let tls = BackendTls { ca: self.admin_ca.clone(), name: None, identity: None };
            options = options.ssl_opts(ssl_options(&tls)?);
        }
        let conn = timeout(CONNECT_LIMIT, Conn::new(options)).await;
        let conn =
            conn.map_err(|_| anyhow!("no answer within {CONNECT_LIMIT:?}")).and_then(|conn| conn.map_err(explain));
        conn.with_context(|| format!("cannot reach the admin port at {address}"))
    }

    /// Progress is a courtesy: if it cannot be had, the operation goes on without it.
    async fn show_progress(&self) -> Infallible {
        self.follow_progress().await.ok();
        std::future::pending().await
    }

    async fn follow_progress(&self) -> Result<()> {
        let pause = Duration::from_millis(if stderr().is_terminal() { 200 } else { 1000 });
        sleep(pause).await;
        let mut conn = self.connect().await?;
        let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos} of about {human_len} rows")?;
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        loop {
            let running = conn.query::<(String, String, u64, u64), _>(Operation::Progress.to_string()).await?;
            if let Some((table, doing, rows, expected)) = running.last() {
                if bar.is_hidden() {
                    eprintln!("{table}: {doing}, {rows} of about {} rows", expected.max(rows));
                }
                bar.set_length(*expected.max(rows));
                bar.set_position(*rows);
                bar.set_message(format!("{table}: {doing}"));
            }
            sleep(pause).await;
        }
    }
}

pub async fn ask(conn: &mut Conn, operation: &impl ToString) -> Result<Answer> {
    let mut result = conn.query_iter(operation.to_string()).await.map_err(explain)?;
    let columns = result.columns_ref().iter().map(|column| column.name_str().into_owned()).collect();
    let cells = |row: Row| (0..row.len()).map(|at| row.get_opt(at)?.ok()).collect();
    Ok(Answer { columns, rows: result.map(cells).await.map_err(explain)? })
}

fn explain(error: mysql_async::Error) -> anyhow::Error {
    match error {
        mysql_async::Error::Server(error) => anyhow!("{}", error.message),
        other => anyhow!("{}", anyhow::Error::from(other).root_cause()),
    }
}

pub fn print(answer: &Answer) -> Result<()> {
    let header = answer.columns.iter().map(|column| column.to_uppercase()).collect();
    let body = answer.rows.iter().map(|row| row.iter().map(|cell| cell.clone().unwrap_or_default()).collect());
    let lines: Vec<Vec<String>> = std::iter::once(header).chain(body).collect();
    let width = |at: usize| lines.iter().map(|line| line[at].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..answer.columns.len()).map(width).collect();
    let mut out = stdout().lock();
    for line in &lines {
        let padded: String = line.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        writeln!(out, "{}", padded.trim_end())?;
    }
    Ok(())
}
