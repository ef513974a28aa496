//! A client's request.

use crate::Command::{self, *};

/// The most frequent come first.
const SERVED: [Command; 17] = [
    COM_QUERY,
    COM_STMT_EXECUTE,
    COM_STMT_PREPARE,
    COM_STMT_CLOSE,
    COM_PING,
    COM_STMT_RESET,
    COM_STMT_FETCH,
    COM_STMT_SEND_LONG_DATA,
    COM_QUIT,
    COM_INIT_DB,
    COM_RESET_CONNECTION,
    COM_SET_OPTION,
    COM_CHANGE_USER,
    COM_FIELD_LIST,
    COM_STATISTICS,
    COM_PROCESS_INFO,
    COM_PROCESS_KILL,
];

/// The command and its argument. `COM_END` stands for every command that is not served.
pub fn split_command(payload: &[u8]) -> (Command, &[u8]) {
    let command = SERVED.into_iter().find(|&command| payload.first() == Some(&(command as u8)));
    (command.unwrap_or(COM_END), payload.get(1..).unwrap_or_default())
}
