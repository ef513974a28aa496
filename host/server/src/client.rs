//! One client's connection, from its login to its end.

use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use shardcat_cluster::{Errand, interrupted};
use shardcat_exec::{PreparedCache, Session, Worker, drain};
use shardcat_wire::{
    CapabilityFlags, Command, MAX_PAYLOAD, Outcome, SqlError, StatusFlags, code, split_command, take_u32,
};
use tokio::net::TcpStream;

use crate::login::{Admitted, Gate, Port, Seat};
use crate::own::OwnStatement;
use crate::prepared::{Statements, malformed};
use crate::processes::{Process, Signal, Viewer};
use crate::reply::Reply;

/// A plan may go on to its next shard after a KILL, which therefore is repeated until the command ends.
const KILL_INTERVAL: Duration = Duration::from_millis(50);

/// What the clients of one thread share.
pub struct Host {
    pub worker: Rc<Worker>,
    pub gate: Arc<Gate>,
    pub prepared: PreparedCache,
}

pub struct Client {
    pub host: Rc<Host>,
    pub reply: Reply,
    pub session: Session,
    pub statements: Statements,
    pub process: Arc<Process>,
    pub errand: Rc<Errand>,
    pub max_packet: usize,
    seat: Option<Seat>,
    takes_several_statements: bool,
}

pub async fn serve(socket: std::net::TcpStream, host: Rc<Host>) {
    let Ok(socket) = TcpStream::from_std(socket) else { return };
    let Some((mut reply, process, admitted)) = Box::pin(host.gate.admit(socket, Port::Client)).await else { return };
    let limits =
        host.worker.catalog().servers.iter().map(|server| server.max_allowed_packet).filter(|&limit| limit > 0).min();
    let max_packet = limits.unwrap_or(MAX_PAYLOAD);
    let mut inbox = reply.take_inbox(max_packet);
    let mut client = Client {
        session: Session::new(host.worker.clone(), admitted.identity.clone()),
        takes_several_statements: reply.capabilities.contains(CapabilityFlags::CLIENT_MULTI_STATEMENTS),
        host,
        reply,
        statements: Statements::default(),
        process: process.clone(),
        errand: Rc::default(),
        max_packet,
        seat: None,
    };
    let mut goes_on = client.welcome(admitted);
    while goes_on && !client.session.is_over() {
        process.end(client.session.schema(), client.session.status().contains(StatusFlags::SERVER_STATUS_IN_TRANS));
        tokio::select! {
            biased;
            () = process.signalled(Signal::Close) => break,
            has_command = client.reply.next_command(&mut inbox) => if !has_command { break },
        }
        goes_on = match split_command(inbox.payload()) {
            (Command::COM_CHANGE_USER, request) => {
                let request = request.to_vec();
                client.reply.swap_inbox(&mut inbox);
                let changed = Box::pin(client.change_user(&request)).await;
                client.reply.swap_inbox(&mut inbox);
                changed
            }
            (command, argument) => client.supervise(command, argument).await,
        };
    }
    client.session.roll_back().await;
    client.reply.close().await;
}

impl Client {
    /// Ends a login. False ends the connection.
    fn welcome(&mut self, Admitted { identity, schema, seat }: Admitted) -> bool {
        self.process.set_user(&identity.user);
        self.seat = Some(seat);
        let opened = schema.map_or(Ok(()), |schema| self.session.use_schema(&schema));
        let goes_on = opened.is_ok();
        self.finish(opened.map(|()| Outcome::default()));
        goes_on
    }

    async fn change_user(&mut self, request: &[u8]) -> bool {
        self.session.roll_back().await;
        (self.statements, self.seat) = (Statements::default(), None);
        let Some(admitted) = self.host.gate.admit_again(&mut self.reply, &self.process, request).await else {
            return false;
        };
        self.session = Session::new(self.host.worker.clone(), admitted.identity.clone());
        self.welcome(admitted)
    }

    /// Runs a command, and stops its work on the servers if it is killed or its client leaves.
    async fn supervise(&mut self, command: Command, argument: &[u8]) -> bool {
        let (process, errand) = (self.process.clone(), self.errand.clone());
        process.begin(match command {
            Command::COM_STMT_PREPARE => "Prepare",
            Command::COM_STMT_EXECUTE => "Execute",
            Command::COM_STMT_FETCH => "Fetch",
            _ => "Query",
        });
        let Some(lookout) = self.reply.stream.lookout() else { return false };
        let goes_on = {
            let mut work = pin!(errand.scope(self.command(command, argument)));
            tokio::select! {
                biased;
                goes_on = &mut work => goes_on,
                () = process.signalled(Signal::Interrupt) => Box::pin(stop(work, &errand)).await,
                () = lookout.departure() => {
                    process.signal(Signal::Close);
                    Box::pin(stop(work, &errand)).await
                }
            }
        };
        errand.finish();
        goes_on
    }

    /// False ends the connection.
    async fn command(&mut self, command: Command, argument: &[u8]) -> bool {
        let result = match command {
            Command::COM_QUERY => self.query(argument).await,
            Command::COM_STMT_EXECUTE => self.execute(argument).await,
            Command::COM_QUIT => return false,
            _ => match Box::pin(self.other_command(command, argument)).await.transpose() {
                Some(result) => result,
                None => return true,
            },
        };
        let is_client_lost = result.as_ref().is_err_and(|error| error.code == code::NET_WRITE);
        self.finish(result.map_err(|error| self.process.explain(error)));
        !is_client_lost
    }

    /// None if nothing more is to be sent.
    async fn other_command(&mut self, command: Command, mut argument: &[u8]) -> Result<Option<Outcome>, SqlError> {
        let (processes, viewer) = (self.process.others(), Viewer::Client(&self.process));
        match command {
            Command::COM_PING => {}
            Command::COM_INIT_DB => self.session.use_schema(argument)?,
            Command::COM_RESET_CONNECTION => {
                self.statements = Statements::default();
                self.session.reset().await;
            }
            Command::COM_SET_OPTION if matches!(argument, [0 | 1, 0]) => {
                self.takes_several_statements = argument[0] == 0;
                // Its reply is what ends a result.
                self.reply.resume_result();
            }
            Command::COM_FIELD_LIST => {
                let mut parts = argument.split(|&byte| byte == 0);
                let (table, pattern) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
                let fields = self.session.list_fields(table, pattern, &self.host.prepared).await?;
                fields.iter().for_each(|field| self.reply.stream.outbox.push(field));
                self.reply.resume_result();
            }
            Command::COM_PROCESS_INFO => return processes.list(viewer, false, &mut self.reply).await.map(Some),
            Command::COM_PROCESS_KILL => {
                processes.kill(take_u32(&mut argument).ok_or_else(malformed)?.into(), Signal::Close, viewer)?;
            }
            Command::COM_STMT_FETCH => return self.fetch(argument).await.map(Some),
            Command::COM_STMT_RESET => return self.statements.reset(argument).map(Some),
            _ => return self.command_without_outcome(command, argument).await.map(|()| None),
        }
        Ok(Some(Outcome::default()))
    }

    async fn command_without_outcome(&mut self, command: Command, argument: &[u8]) -> Result<(), SqlError> {
        match command {
            Command::COM_STATISTICS => self.reply.stream.outbox.push(self.process.others().statistics().as_bytes()),
            Command::COM_STMT_PREPARE => self.prepare(argument).await?,
            Command::COM_STMT_CLOSE => self.statements.close(argument),
            Command::COM_STMT_SEND_LONG_DATA => self.statements.add_long_data(argument, self.max_packet),
            _ => return Err(unknown_command()),
        }
        Ok(())
    }

    /// Sends the results of all but the last statement.
    async fn query(&mut self, mut text: &[u8]) -> Result<Outcome, SqlError> {
        loop {
            self.process.show(text);
            let several = self.takes_several_statements;
            let own = OwnStatement::recognize(text, &self.session.dialect());
            let mut outcome = match own.filter(|own| several || own.rest.is_empty()) {
                Some(own) => {
                    text = own.rest;
                    Box::pin(self.run_own(&own)).await?
                }
                None => self.session.query(&mut text, several, &mut self.reply).await?,
            };
            outcome.status.set(StatusFlags::SERVER_MORE_RESULTS_EXISTS, !text.is_empty());
            if text.is_empty() {
                return Ok(outcome);
            }
            self.finish(Ok(outcome));
            Box::pin(drain(&mut self.reply)).await?;
            if self.process.has(Signal::Interrupt) {
                return Err(interrupted());
            }
        }
    }

    async fn run_own(&mut self, own: &OwnStatement<'_>) -> Result<Outcome, SqlError> {
        match own.is_about_prepared() {
            true => self.run_named(&own.statement).await,
            false => own.administer(&mut self.session, &self.process, &mut self.reply).await,
        }
    }

    fn finish(&mut self, result: Result<Outcome, SqlError>) {
        (self.reply.status, self.reply.changes) = (self.session.status(), self.session.take_changes());
        self.reply.finish(result);
    }
}

/// The command is left to fail by itself, so that its plan undoes whatever it has to.
pub async fn stop<T>(mut work: Pin<&mut impl Future<Output = T>>, errand: &Errand) -> T {
    loop {
        errand.interrupt().await;
        if let Ok(outcome) = tokio::time::timeout(KILL_INTERVAL, &mut work).await {
            return outcome;
        }
    }
}

pub fn unknown_command() -> SqlError {
    SqlError::new(code::UNKNOWN_COMMAND, "Unknown command")
}
