//! Why a plugin was refused, or why a call failed.

use std::time::Duration;

use wasmtime::Trap;

use crate::engine::VERSION;
use crate::limits;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("plugin `{plugin}` {cause}")]
pub struct PluginError {
    pub plugin: String,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("cannot be loaded: {0}")]
    Unfit(String),
    #[error("refuses its configuration: {0}")]
    Configuration(String),
    #[error("ran past its deadline of {0:?} of processor time")]
    Deadline(Duration),
    #[error("ran past its memory limit of {} MiB", limits::MEMORY_BYTES >> 20)]
    Memory,
    #[error("ran past its output limit of {} MiB", limits::OUTPUT_BYTES >> 20)]
    Output,
    #[error("ran past its limit of {0}")]
    Limit(String),
    #[error("overflowed its stack of {} KiB: the recursion is too deep", limits::STACK_BYTES >> 10)]
    Stack,
    #[error("crashed: {0}")]
    Crash(String),
    #[error("made a query that cannot be run: {0}")]
    Query(String),
    #[error("gave a wrong answer: {0}")]
    Answer(String),
}

impl PluginError {
    pub fn new(plugin: &str, cause: Cause) -> Self {
        Self { plugin: plugin.to_owned(), cause }
    }
}

impl Cause {
    pub(crate) fn mismatch(interface: &str, error: &wasmtime::Error) -> Self {
        Self::Unfit(tidy(&format!("its functions are not those of `{interface}@{VERSION}`: {error:#}")))
    }

    /// Explains a failed call. `printed` is the end of the guest's output, where a panic or a traceback would be.
    pub(crate) fn of_call(error: &wasmtime::Error, printed: &[u8]) -> Self {
        if let Some(cause) = error.downcast_ref::<Self>() {
            return cause.clone();
        }
        if error.downcast_ref::<Trap>() == Some(&Trap::StackOverflow) {
            return Self::Stack;
        }
        let reason = error.root_cause().to_string();
        // wasmtime keeps this error's type private.
        if reason.contains("fuel allocated for hostcalls") {
            return Self::Output;
        }
        match String::from_utf8_lossy(printed).trim() {
            "" => Self::Crash(tidy(&reason)),
            printed => Self::Crash(format!("{}; it printed: {}", tidy(&reason), tidy(printed))),
        }
    }
}

/// Makes a plugin's text fit for one line of a log or of an error packet.
pub(crate) fn tidy(message: &str) -> String {
    let kept = &message[..message.floor_char_boundary(limits::MESSAGE_BYTES)];
    let ellipsis = if kept.len() < message.len() { "..." } else { "" };
    kept.replace(char::is_control, " ") + ellipsis
}
