//! A blocking client.

use std::sync::LazyLock;

use futures_util::StreamExt;
use mysql_async::prelude::{Protocol, Queryable};
use mysql_async::{Conn, OptsBuilder, QueryResult, Value};
use tokio::runtime::{Builder, Runtime};

use crate::TEST_TIMEOUT;
use crate::answer::{Answer, Column, Failure, Reply};
use crate::compare::excerpt;

/// Runs the driver, also for tests that use it directly: `runtime().block_on(..)`.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime"));
    &RUNTIME
}

fn in_time<T>(request: &[u8], work: impl Future<Output = mysql_async::Result<T>>) -> Result<T, Failure> {
    let outcome = runtime().block_on(async { tokio::time::timeout(TEST_TIMEOUT, work).await });
    Ok(outcome.unwrap_or_else(|_| panic!("no answer within {TEST_TIMEOUT:?} to {}", excerpt(request)))?)
}

pub struct Client {
    /// `None` only while it is dropped.
    connection: Option<Conn>,
}

impl Client {
    pub fn try_connect(opts: OptsBuilder) -> Result<Self, Failure> {
        in_time(b"a login", Conn::new(opts)).map(|connection| Self { connection: Some(connection) })
    }

    #[track_caller]
    pub fn connect(opts: OptsBuilder) -> Self {
        Self::try_connect(opts).expect("cannot log in")
    }

    /// Unlike dropping it, this waits until the goodbye is sent.
    pub fn quit(mut self) -> Result<(), Failure> {
        in_time(b"a goodbye", self.connection.take().expect("an open connection").disconnect())
    }

    /// The driver's connection, for what this type does not offer.
    pub fn driver(&mut self) -> &mut Conn {
        self.connection.as_mut().expect("an open connection")
    }

    /// Sends the bytes as they are, and returns whatever comes back.
    pub fn ask(&mut self, sql: impl AsRef<[u8]>) -> Answer {
        let mut replies = Vec::new();
        let ask = async { read_replies(self.driver().query_iter(sql.as_ref()).await?, &mut replies).await };
        let error = in_time(sql.as_ref(), ask).err();
        Answer { replies, error }
    }

    /// Runs a LOAD DATA LOCAL, and sends the file in packets of this size.
    pub fn upload(&mut self, sql: impl AsRef<[u8]>, file: &[u8], packet: usize) -> Answer {
        let packets: Vec<_> = file.chunks(packet).map(|bytes| Ok(bytes.to_vec().into())).collect();
        self.driver().set_infile_handler(async { Ok(futures_util::stream::iter(packets).boxed()) });
        self.ask(sql)
    }

    /// Prepares the statement, unless the driver has it already, and executes it in the binary protocol.
    pub fn execute(&mut self, sql: impl AsRef<[u8]>, values: &[Value]) -> Answer {
        let mut replies = Vec::new();
        let execute = async {
            let statement = self.driver().prep(sql.as_ref()).await?;
            read_replies(self.driver().exec_iter(statement, values.to_vec()).await?, &mut replies).await
        };
        let error = in_time(sql.as_ref(), execute).err();
        Answer { replies, error }
    }

    /// Runs a statement that must succeed.
    #[track_caller]
    pub fn run(&mut self, sql: impl AsRef<[u8]>) -> Reply {
        match self.ask(&sql).into_result() {
            Ok(reply) => reply,
            Err(failure) => panic!("{}\n{failure}", excerpt(sql.as_ref())),
        }
    }

    /// Runs a statement that must fail.
    #[track_caller]
    pub fn error(&mut self, sql: impl AsRef<[u8]>) -> Failure {
        match self.ask(&sql).error {
            Some(failure) => failure,
            None => panic!("{}\nsucceeded, but should have failed", excerpt(sql.as_ref())),
        }
    }

    #[track_caller]
    pub fn rows(&mut self, sql: impl AsRef<[u8]>) -> Vec<Vec<String>> {
        self.run(sql).text()
    }

    /// The first cell of each row.
    #[track_caller]
    pub fn column(&mut self, sql: impl AsRef<[u8]>) -> Vec<String> {
        self.rows(sql).into_iter().map(|mut row| row.swap_remove(0)).collect()
    }

    /// The first cell of the only row.
    #[track_caller]
    pub fn value(&mut self, sql: impl AsRef<[u8]>) -> String {
        let [value] = self.column(sql).try_into().expect("exactly one row");
        value
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // The driver says goodbye in a task, and without a runtime would leave the socket to linger.
        let _runtime = runtime().enter();
        self.connection = None;
    }
}

async fn read_replies(
    mut result: QueryResult<'_, 'static, impl Protocol + Unpin>,
    replies: &mut Vec<Reply>,
) -> mysql_async::Result<()> {
    while let Some(mut set) = result.stream::<mysql_async::Row>().await? {
        let mut reply = Reply { columns: set.columns_ref().iter().map(column).collect(), ..Reply::default() };
        while let Some(row) = futures_util::TryStreamExt::try_next(&mut set).await? {
            reply.rows.push(row.unwrap().into_iter().map(cell).collect());
        }
        if let Some(ok) = set.ok_packet().filter(|_| reply.columns.is_empty()) {
            (reply.affected_rows, reply.last_insert_id) = (ok.affected_rows(), ok.last_insert_id());
            reply.warnings = ok.warnings();
        }
        replies.push(reply);
    }
    // The driver reads ahead, so it knows a result set's warnings only if that set is the last.
    if let Some(last) = replies.last_mut() {
        last.warnings = result.warnings();
    }
    Ok(())
}

fn cell(value: Value) -> Option<Vec<u8>> {
    match value {
        Value::Bytes(bytes) => Some(bytes),
        Value::NULL => None,
        // Unlike its SQL, this tells any two floats apart.
        binary => Some(format!("{binary:?}").into_bytes()),
    }
}

fn column(column: &mysql_async::Column) -> Column {
    Column {
        name: column.name_ref().to_vec(),
        kind: column.column_type(),
        flags: column.flags(),
        collation: column.character_set(),
        decimals: column.decimals(),
        length: column.column_length(),
        schema: column.schema_str().into_owned(),
        table: column.table_str().into_owned(),
        original_table: column.org_table_str().into_owned(),
    }
}
