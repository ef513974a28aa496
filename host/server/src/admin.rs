//! The admin port: the same protocol, with every query passed to the control plane.

use std::sync::Arc;

use shardcat_control::Control;
use shardcat_exec::emit_text;
use shardcat_sql::{Charset, Dialect};
use shardcat_wire::{Command, Outcome, SqlError, code, row_of, split_command};
use tokio::net::TcpStream;

use crate::client::unknown_command;
use crate::login::{Admitted, Gate, Port};
use crate::own::OwnStatement;
use crate::processes::{Signal, Viewer};
use crate::reply::Reply;

/// Room for the largest plugin, written in hexadecimal.
pub const MAX_STATEMENT: usize = 256 << 20;

pub async fn serve(socket: TcpStream, control: Arc<Control>, gate: Arc<Gate>) {
    let Some((mut reply, process, Admitted { identity, .. })) = gate.admit(socket, Port::Admin).await else { return };
    let mut inbox = reply.take_inbox(MAX_STATEMENT);
    reply.finish(Ok(Outcome::default()));
    let dialect = Dialect::new("", "", Charset::UTF8);
    while reply.next_command(&mut inbox).await {
        let (command, text) = split_command(inbox.payload());
        let result = match command {
            _ if !control.config().users.get(&identity.user).is_some_and(|user| user.admin) => return,
            Command::COM_QUERY if let Some(ids) = after_words(text, "kill @@connection") => {
                let kill =
                    |id: &str| process.others().kill(id.trim().parse().unwrap_or(0), Signal::Close, Viewer::Admin);
                ids.split(',').try_fold(Outcome::default(), |_, id| kill(id))
            }
            Command::COM_QUERY
                if ["show @@connection", "show @@session"]
                    .iter()
                    .any(|it| after_words(text, it).is_some_and(|rest| rest.is_empty())) =>
            {
                process.others().list(Viewer::Admin, true, &mut reply).await
            }
            Command::COM_QUERY => match OwnStatement::recognize(text, &dialect) {
                Some(own) if own.rest.is_empty() && !own.is_about_prepared() => {
                    own.answer(process.others(), Viewer::Admin, &mut reply).await
                }
                _ => answer(&control, &identity.user, text, &mut reply).await,
            },
            Command::COM_PING => Ok(Outcome::default()),
            Command::COM_QUIT => return,
            _ => Err(unknown_command()),
        };
        reply.finish(result);
    }
}

/// The rest of one of Mycat's commands about clients.
fn after_words(text: &[u8], words: &str) -> Option<String> {
    let text =
        str::from_utf8(text).ok().filter(|text| text.len() < 1 << 16)?.trim_end_matches([';', ' ']).to_lowercase();
    Some(text.split_whitespace().collect::<Vec<_>>().join(" ").strip_prefix(words)?.to_owned())
}

async fn answer(control: &Arc<Control>, user: &str, text: &[u8], reply: &mut Reply) -> Result<Outcome, SqlError> {
    let text = str::from_utf8(text).map_err(|_| SqlError::own(code::SYNTAX, "the admin port reads UTF-8"))?;
    let answer = control.admin(user, text).await.map_err(|error| SqlError::own(error.code, error.message))?;
    let labels: Vec<_> = answer.columns.iter().map(String::as_str).collect();
    let rows = answer.rows.into_iter().map(row_of).collect();
    if labels.is_empty() { Ok(Outcome::default()) } else { emit_text(reply, &labels, rows).await }
}
