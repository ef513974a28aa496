import { admin, optional, piece, tableName } from "../lib/api.js";
import { diff } from "../lib/diff.js";
import { fill, h } from "../lib/dom.js";
import { editor } from "../lib/editor.js";
import { count, fullName, plural, seconds, sum } from "../lib/format.js";
import { live } from "../lib/live.js";
import {
  action,
  badge,
  bar,
  body,
  card,
  code,
  confirmed,
  empty,
  field,
  muted,
  notice,
  row,
  select,
  spacer,
  table,
} from "../lib/parts.js";
import { byTable, spread, verdict } from "../lib/skew.js";
import { currentConfiguration } from "./configuration.js";

const ENDINGS = { done: "good", cancelled: "plain", failed: "bad" };

function forecast(shards) {
  const [now, after] = [
    spread(shards, "rows_now"),
    spread(
      shards.filter((it) => +it.rows_after > 0),
      "rows_after",
    ),
  ];
  const most = Math.max(now.most, after.most);
  const both = (it) =>
    h("div.stack.bars", {}, bar("plain", it.rows_now / most), bar(after.tone(it.rows_after), it.rows_after / most));
  const columns = [
    ["Shard", (it) => [it.node, " ", code(it.physical)]],
    ["Now and after", both],
    ["Now", (it) => count(it.rows_now), "number"],
    ["In", (it) => count(it.arriving), "number"],
    ["Out", (it) => count(it.leaving), "number"],
    ["After", (it) => h("strong", {}, count(it.rows_after)), "number"],
  ];
  const aside = row(muted(`${plural(sum(shards, "leaving"), "row")} to move`), verdict(after));
  return card(`Plan for ${shards[0].table}`, aside, table(columns, shards));
}

export default async function ({ catalog, signal }) {
  const { toml } = await currentConfiguration();
  const [outcome, cancelled, difference] = [h("div.stack"), h("div.stack"), h("div")];
  const tables = catalog.tables.filter(({ kind, created }) => created && kind !== "child");
  const target = select(
    tables.map((it, at) => [at, fullName(it)]),
    { onchange: changed },
  );
  const throttle = h("input", { type: "number", min: 1, placeholder: "No limit" });
  const text = editor("New configuration", 20, { text: toml, oninput: changed });

  function changed() {
    fill(outcome);
    fill(
      difference,
      text.area.value === toml ? empty("Change the table's nodes, key or plugin.") : diff(toml, text.area.value),
    );
  }

  function request() {
    if (tables.length === 0) throw new Error("There is no table to move.");
    return piece`RESHARD TABLE ${tableName(tables[target.value])} TO ${text.area.value}`;
  }

  async function start() {
    if (!throttle.reportValidity()) return null;
    const statement = piece`${request()} ${optional(throttle.value, () => piece`THROTTLE ${+throttle.value}`)}`;
    const question = `Move ${fullName(tables[target.value])} to the new layout?`;
    if (!(await confirmed(question, "Clients go on using it. You can cancel until the cutover.", "Start"))) return null;
    await admin`${statement}`;
    await status.refresh();
    return null;
  }

  async function cancel() {
    if (
      !(await confirmed(
        "Cancel the move?",
        "The copied rows are dropped, and the table keeps its layout.",
        "Cancel it",
      ))
    )
      return null;
    await admin`RESHARD CANCEL`;
    await status.refresh();
    return null;
  }

  function job(it) {
    const ending = ENDINGS[it.phase];
    const eta = !ending && it.eta_seconds ? `, ${seconds(it.eta_seconds)} left` : "";
    const rows = ending
      ? plural(it.rows, "row")
      : `${count(it.rows)} of about ${plural(it.expected_rows, "row")}${eta}`;
    return [
      row(h("h3", {}, it.table), badge(ending ?? "accent", it.phase), spacer(), muted(rows)),
      bar(ending ?? "accent", it.phase === "done" ? 1 : it.rows / it.expected_rows),
      it.error && notice("bad", it.error),
    ];
  }

  function drawStatus(jobs) {
    const isOpen = jobs.some((it) => !ENDINGS[it.phase] || it.phase === "failed");
    const stop = isOpen && h("div.compact", {}, action("Cancel the move", cancelled, cancel, { kind: "danger" }));
    return card("Progress", stop, jobs.length > 0 ? body(jobs.map(job)) : empty("No table is being moved."));
  }

  changed();
  const status = await live(signal, () => admin`SHOW RESHARD`, drawStatus, 1000);
  const plan = async () => byTable(await admin`${request()} DRY RUN`).map(forecast);
  const form = body(
    h("div.columns.pair", {}, field("Table", target), field("Rows a second, at most", throttle)),
    text,
    row(
      action("Plan", outcome, plan),
      action("Start", outcome, start, { kind: "primary" }),
      muted("A plan changes nothing."),
    ),
  );
  const results = h("div.stack", {}, outcome, card("Difference", null, difference));
  return [cancelled, status, h("div.columns.wide", {}, card("New layout", null, form), results)];
}
