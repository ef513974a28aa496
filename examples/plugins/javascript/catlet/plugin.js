// Passes a SELECT's rows on, and fails it if there are more than `max_rows`.

import * as host from "shardcat:plugin/host@0.1.0";

let maxRows = 1000;

/** @type {typeof import("shardcat:plugin/handler@0.1.0")} */
export const handler = {
  // Throw a string to refuse the setup. An Error counts as a crash.
  configure(setup) {
    for (const [name, text] of setup.properties) {
      if (name !== "max_rows" || !/^[1-9]\d*$/.test(text)) {
        throw "the only property is `max_rows`, a whole number from 1";
      }
      maxRows = Number(text);
    }
  },

  route(statement) {
    return { tag: statement.verb === "select" ? "take" : "decline" };
  },

  // A query that fails throws, and its error goes to the client.
  process(statement) {
    const cursor = host.query(statement.sql, []);
    const columns = host.columns(cursor);
    host.sendColumns(columns);
    let count = 0;
    for (let rows = host.fetch(cursor); rows.lengths.length > 0; rows = host.fetch(cursor)) {
      count += rows.lengths.length / columns.length;
      if (count > maxRows) throw { code: 0, state: "", message: "too many rows: add a LIMIT" };
      host.sendRows(rows);
    }
    return host.finish(cursor);
  },
};
