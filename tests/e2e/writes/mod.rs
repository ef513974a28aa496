//! Writes that no shard can do alone.

mod batches;
mod definitions;
mod random;
mod rows;

use shardcat_tests::{Bed, Client, Detail, Order, Pair, difference};

const ALL: &str = "nodes = ['dn0', 'dn1', 'dn2', 'dn3']";

/// `ALL` in the tables stands for every node.
fn serve(tables: &str, script: &str) -> Bed {
    let bed = Bed::new(&format!("[schemas.shop.tables]\n{}", tables.replace("ALL", ALL)));
    bed.load(script);
    bed
}

/// How the two sides' answers to a write differ, if they do: also in the info text and the insert id.
fn write_difference(pair: &mut Pair, sql: &str) -> Option<String> {
    // Whether such a statement counts an unchanged row as a duplicate depends on the bytes of the server's row buffer.
    let has_sure_info = !(sql.starts_with("INSERT IGNORE") && sql.contains("ON DUPLICATE"));
    let ask = |client: &mut Client| {
        let answer = client.ask(sql);
        let info = has_sure_info.then(|| client.driver().info().into_owned());
        let details = answer.replies.last().map(|reply| (info, reply.last_insert_id));
        (answer, details)
    };
    let (mut expected, actual) = (ask(&mut pair.reference), ask(&mut pair.proxy));
    // With no row to insert, no server sees the clause that MySQL would call deprecated.
    if let ([reply], [got]) = (&mut expected.0.replies[..], &actual.0.replies[..])
        && (reply.affected_rows, reply.warnings, got.warnings) == (0, 1, 0)
        && pair.reference.rows("SHOW WARNINGS")[0][2].starts_with("'VALUES function' is deprecated")
    {
        reply.warnings = 0;
        if let Some((Some(info), _)) = &mut expected.1 {
            *info = info.replace("Records: 0  Duplicates: 0  Warnings: 1", "Records: 0  Duplicates: 0  Warnings: 0");
        }
    }
    difference(&expected.0, &actual.0, Order::Any, Detail::Full)
        .or_else(|| (expected.1 != actual.1).then(|| format!("server: {:?}\nproxy:  {:?}", expected.1, actual.1)))
        .map(|found| {
            let [server, proxy] = [&mut pair.reference, &mut pair.proxy].map(|side| side.rows("SHOW WARNINGS"));
            format!("{found}\nserver's warnings: {server:?}\nproxy's warnings:  {proxy:?}")
        })
}
