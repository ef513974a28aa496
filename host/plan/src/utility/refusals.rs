//! Why the statements that are known only by their first words cannot be run across shards.

use shardcat_sql::{Span, Statement};
use shardcat_wire::SqlError;

const OUT_OF_SIGHT: &str = "it would run on one server, see only that shard, and have the proxy's own privileges. \
    Create it on the nodes themselves if that is right for it";
const PROGRAMS: [&str; 4] = ["TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"];
const REASONS: [(&str, &str); 8] = [
    ("XA", "the proxy uses XA itself to commit across servers. Use a plain transaction"),
    ("HANDLER", "a handler walks one shard's index. Use SELECT with ORDER BY"),
    ("CHECKSUM", "shards' checksums do not add up to one table's. Use `shardcat verify`, or sum CRC32 in a SELECT"),
    ("EXPLAIN", "each shard has a plan of its own. Plain EXPLAIN shows their SQL, to be explained on the nodes"),
    ("FLUSH", "it would stop or change whole servers. For a dump, use --single-transaction and --set-gtid-purged=OFF"),
    ("LOAD", "only LOAD DATA LOCAL of a whole table is split by shard, and no server's own file is read"),
    ("SHOW", "it describes one server, and there may be several. Run it on the nodes themselves"),
    ("SET", "it would reach beyond one session of the proxy. Use SET SESSION, or run it on the nodes themselves"),
];

pub(crate) fn refusal(statement: &Statement<'_>, words: Span) -> SqlError {
    let defines = ["CREATE", "ALTER", "DROP"].iter().any(|word| statement.is(words.start, word));
    let is_program = |token| PROGRAMS.iter().any(|word| statement.is(token, word));
    let reason = match REASONS.iter().find(|(word, _)| statement.is(words.start, word)) {
        Some((_, reason)) => reason,
        None if defines && (words.start..words.start + 12).any(is_program) => OUT_OF_SIGHT,
        None => "it concerns one server's own objects, and not the logical schema. Run it on the nodes themselves",
    };
    SqlError::unsupported(
        format_args!("this form of `{} ...`", String::from_utf8_lossy(statement.bytes(words))),
        reason,
    )
}
