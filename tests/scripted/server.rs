//! A scripted server: it logs each statement, and answers from its script or else as an idle server would.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use opensrv_mysql::{
    AsyncMysqlIntermediary, AsyncMysqlShim, Column, ColumnFlags, ColumnType, ErrorKind, InitWriter, OkResponse,
    ParamParser, QueryResultWriter, StatementMetaWriter, StatusFlags,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

pub const DATABASE: &str = "data";
pub const MYSQL: &str = "8.4.0";

#[derive(Clone)]
pub enum Reply {
    Ok,
    Rows(Vec<Vec<String>>),
    Error(ErrorKind),
    /// Closes the connection without running the statement.
    Disconnect,
}

impl Reply {
    pub fn from_rows<const N: usize>(rows: &[[&str; N]]) -> Self {
        Self::Rows(rows.iter().map(|row| row.map(str::to_owned).into()).collect())
    }
}

#[derive(Clone, Debug)]
pub struct LoggedStatement {
    pub connection_id: u32,
    pub sql: String,
}

#[derive(Default)]
pub struct State {
    version: String,
    /// Each reply is given once, to the next statement that contains its pattern.
    script: Vec<(String, Reply)>,
    pub log: Vec<LoggedStatement>,
    pub is_read_only: bool,
    pub is_replicating: bool,
    pub executed_transaction_count: u64,
    /// As SQL.
    pub prepared_xids: Vec<String>,
    /// The committed INSERTs into `_shardcat_commits`.
    pub decisions: Vec<String>,
}

pub struct Server {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    listener: JoinHandle<()>,
}

impl Server {
    pub async fn start(version: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let state = State { version: version.to_owned(), executed_transaction_count: 1, ..State::default() };
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        let accept = async move {
            let mut connections = JoinSet::new();
            for id in 1..=u32::MAX {
                let (socket, _) = listener.accept().await.unwrap();
                let state = shared.clone();
                let session = Session { id, port: address.port(), state, is_in_transaction: false, decision: None };
                connections.spawn(serve_connection(session, socket));
            }
        };
        Self { address, state, listener: tokio::spawn(accept) }
    }

    pub async fn start_replica(version: &str) -> Self {
        let replica = Self::start(version).await;
        replica.lock_state().is_read_only = true;
        replica.lock_state().is_replicating = true;
        replica
    }

    /// Closes the listener and every connection.
    pub fn stop(&self) {
        self.listener.abort();
    }

    pub fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn reply_once(&self, pattern: &str, reply: Reply) {
        self.lock_state().script.push((pattern.to_owned(), reply));
    }

    pub fn find_statements(&self, pattern: &str) -> Vec<LoggedStatement> {
        self.lock_state().log.iter().filter(|statement| statement.sql.contains(pattern)).cloned().collect()
    }

    /// The statements of the connection that first received one with `pattern`.
    pub fn get_connection_log(&self, pattern: &str) -> Vec<String> {
        let id = self.find_statements(pattern).first().expect(pattern).connection_id;
        self.lock_state().log.iter().filter(|it| it.connection_id == id).map(|it| it.sql.clone()).collect()
    }
}

async fn serve_connection(session: Session, socket: TcpStream) {
    socket.set_nodelay(true).unwrap();
    let (reader, writer) = socket.into_split();
    let (sender, receiver) = tokio::io::duplex(1);
    tokio::select! {
        _ = AsyncMysqlIntermediary::run_on(session, receiver, writer) => {}
        _ = forward_requests(reader, sender) => {}
    }
}

/// opensrv-mysql 0.7 reads freed memory if one read returns more than one packet. The pipe holds a single byte.
async fn forward_requests(mut reader: OwnedReadHalf, mut sender: DuplexStream) -> io::Result<()> {
    let mut buffer = [0; 4096];
    loop {
        match reader.read(&mut buffer).await? {
            0 => return Ok(()),
            length => sender.write_all(&buffer[..length]).await?,
        }
    }
}

struct Session {
    id: u32,
    port: u16,
    state: Arc<Mutex<State>>,
    is_in_transaction: bool,
    /// Inserted, and not yet committed.
    decision: Option<String>,
}

impl Session {
    fn answer(&mut self, sql: &str) -> Reply {
        let shared = self.state.clone();
        let state = &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
        state.log.push(LoggedStatement { connection_id: self.id, sql: sql.to_owned() });
        if let Some(index) = state.script.iter().position(|(pattern, _)| sql.contains(pattern)) {
            return state.script.remove(index).1;
        }
        if ["SELECT", "SHOW", "XA RECOVER"].iter().any(|verb| sql.starts_with(verb)) {
            return self.answer_query(sql, state);
        }
        if state.is_read_only && sql.starts_with("UPDATE") {
            return Reply::Error(ErrorKind::ER_OPTION_PREVENTS_STATEMENT);
        }
        self.track_transaction(sql, state);
        Reply::Ok
    }

    fn track_transaction(&mut self, sql: &str, state: &mut State) {
        if sql.starts_with("START TRANSACTION") || sql.starts_with("XA START") {
            self.is_in_transaction = true;
        } else if sql.starts_with("INSERT") && sql.contains("_shardcat_commits` VALUES") {
            self.decision = Some(sql.to_owned());
        } else if sql == "COMMIT" || sql == "ROLLBACK" {
            state.decisions.extend(self.decision.take().filter(|_| sql == "COMMIT"));
            self.is_in_transaction = false;
        } else if let Some(xid) = sql.strip_prefix("XA PREPARE ") {
            state.prepared_xids.push(xid.to_owned());
        } else if let Some(xid) = sql.strip_prefix("XA COMMIT ").or(sql.strip_prefix("XA ROLLBACK ")) {
            state.prepared_xids.retain(|prepared| prepared != xid);
            self.is_in_transaction = false;
        }
    }

    /// The proxy's questions about the server. Any other query has no rows.
    fn answer_query(&self, sql: &str, state: &State) -> Reply {
        let format_flag = |flag: bool| if flag { "1" } else { "0" };
        let is_mariadb = state.version.contains("MariaDB");
        let has = |pattern: &str| sql.contains(pattern);
        if has(if is_mariadb { "@@gtid_mode" } else { "@@gtid_binlog_pos" }) {
            Reply::Error(ErrorKind::ER_UNKNOWN_SYSTEM_VARIABLE)
        } else if has("@@read_only") {
            let source = if is_mariadb { "0-1-" } else { "source:1-" };
            let position = format!("{source}{}", state.executed_transaction_count);
            Reply::from_rows(&[[format_flag(state.is_read_only), "1", &position, &position]])
        } else if has("@@init_connect") {
            Reply::from_rows(&[[
                "1",
                "60",
                "",
                "0",
                "18446744073709551615",
                "SYSTEM",
                "1",
                "OFF",
                "0",
                "REPEATABLE-READ",
            ]])
        } else if sql.starts_with("SELECT VERSION()") || sql.starts_with("SELECT @@") {
            Reply::Rows(vec![sql.split(',').map(|column| get_global_value(column, state).to_owned()).collect()])
        } else if sql.starts_with("SHOW") && sql.ends_with(" STATUS") && state.is_replicating {
            Reply::from_rows(&[["Yes"]])
        } else if has("information_schema.schemata") {
            Reply::from_rows(&[[DATABASE, "t0"], [DATABASE, "t1"]])
        } else if has("information_schema.columns") {
            let tables = ["t0", "t1"].into_iter().filter(|table| has(table));
            Reply::from_rows(&Vec::from_iter(tables.map(|it| [DATABASE, it, "1", "n", "int", "", "NO", "", "0"])))
        } else if has("table_comment") {
            Reply::from_rows(&[[DATABASE, &format!("shardcat commits 1 {}", self.port)]])
        } else if let Some((_, rest)) = sql.split_once("WHERE serial = ") {
            let serial = rest.split(' ').next().unwrap();
            Reply::Rows(state.decisions.iter().filter(|it| it.contains(serial)).map(|_| vec!["1".to_owned()]).collect())
        } else if sql == "XA RECOVER" {
            Reply::Rows(state.prepared_xids.iter().map(|xid| format_recovered_xid(xid)).collect())
        } else {
            Reply::Rows(Vec::new())
        }
    }
}

fn get_global_value<'a>(column: &str, state: &'a State) -> &'a str {
    match column.rsplit([' ', '.', '@']).next().unwrap_or_default() {
        "VERSION()" => &state.version,
        "sql_mode" => "STRICT_TRANS_TABLES",
        "lower_case_table_names" => "0",
        "auto_increment_increment" | "auto_increment_offset" => "1",
        // Sizes and timeouts.
        _ => "1048576",
    }
}

/// From `'gtrid','bqual'`.
fn format_recovered_xid(xid: &str) -> Vec<String> {
    let parts: Vec<_> = xid.split(',').map(|part| part.trim_matches([' ', '\''])).collect();
    let [gtrid, bqual] = parts[..] else { panic!("{xid} does not have two parts") };
    vec!["1".to_owned(), gtrid.len().to_string(), bqual.len().to_string(), format!("{gtrid}{bqual}")]
}

#[async_trait]
impl AsyncMysqlShim<OwnedWriteHalf> for Session {
    type Error = io::Error;

    fn version(&self) -> String {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).version.clone()
    }

    fn connect_id(&self) -> u32 {
        self.id
    }

    async fn on_query<'a>(&'a mut self, sql: &'a str, writer: QueryResultWriter<'a, OwnedWriteHalf>) -> io::Result<()> {
        match self.answer(sql) {
            Reply::Ok => {
                let mut status_flags = StatusFlags::SERVER_STATUS_AUTOCOMMIT;
                status_flags.set(StatusFlags::SERVER_STATUS_IN_TRANS, self.is_in_transaction);
                writer.completed(OkResponse { status_flags, ..OkResponse::default() }).await
            }
            Reply::Error(kind) => writer.error(kind, b"scripted error").await,
            Reply::Disconnect => Err(io::ErrorKind::ConnectionAborted.into()),
            Reply::Rows(rows) => {
                // The replica's status is the only result that the proxy reads by label.
                let column = Column {
                    table: String::new(),
                    column: "Replica_SQL_Running".to_owned(),
                    coltype: ColumnType::MYSQL_TYPE_VAR_STRING,
                    colflags: ColumnFlags::empty(),
                };
                let columns = vec![column; rows.first().map_or(1, Vec::len)];
                let mut row_writer = writer.start(&columns).await?;
                for row in rows {
                    row_writer.write_row(row).await?;
                }
                row_writer.finish().await
            }
        }
    }

    async fn on_init<'a>(&'a mut self, _: &'a str, writer: InitWriter<'a, OwnedWriteHalf>) -> io::Result<()> {
        writer.ok().await
    }

    async fn on_prepare<'a>(
        &'a mut self,
        _: &'a str,
        writer: StatementMetaWriter<'a, OwnedWriteHalf>,
    ) -> io::Result<()> {
        writer.error(ErrorKind::ER_UNSUPPORTED_PS, b"no statement is scripted").await
    }

    async fn on_execute<'a>(
        &'a mut self,
        _: u32,
        _: ParamParser<'a>,
        writer: QueryResultWriter<'a, OwnedWriteHalf>,
    ) -> io::Result<()> {
        writer.error(ErrorKind::ER_UNKNOWN_STMT_HANDLER, b"no statement is prepared").await
    }

    async fn on_close<'a>(&'a mut self, _: u32) {}
}
