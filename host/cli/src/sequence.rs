//! `shardcat sequence`

use clap::Subcommand;
use shardcat_control::Operation;

#[derive(Subcommand)]
pub enum Command {
    /// Show the highest id, the remaining stock and the capacity
    Status {
        /// The default is every sequence
        name: Option<String>,
    },
    /// Fill a sequence's Redis list to its capacity now, and show its status
    Refill {
        /// The default is every sequence
        name: Option<String>,
    },
}

impl Command {
    pub fn operation(self) -> Operation {
        let refill = matches!(self, Self::Refill { .. });
        let (Self::Status { name } | Self::Refill { name }) = self;
        Operation::Sequences { name, refill }
    }
}
