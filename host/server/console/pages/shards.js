import { admin, call, tableName } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, fullName, plural, sum } from "../lib/format.js";
import { live } from "../lib/live.js";
import { action, badge, bar, card, code, confirmed, empty, muted, notice, table } from "../lib/parts.js";
import { byTable, spread, verdict } from "../lib/skew.js";

function rule({ kind, key, plugin }) {
  if (kind === "sharded") return `${plugin} of ${key.join(", ")}`;
  return { global: "a copy on each node", child: `with its parent, by ${key.join(", ")}`, plain: "on one node" }[kind];
}

function shardList(shards, isSplit) {
  const { mean, most, tone } = spread(shards);
  const length = (it) => bar(isSplit ? tone(it.rows) : "plain", it.rows / most, isSplit && mean / most);
  return table(
    [
      ["Node", (it) => it.node],
      ["Table", (it) => code(it.physical)],
      [isSplit ? "Against the mean" : "", length, "long"],
      ["Rows", (it) => count(it.rows), "number"],
      ["Statements", (it) => count(it.statements), "number"],
    ],
    shards,
  );
}

export default async function ({ signal }) {
  const outcome = h("div.stack");

  async function verify(it) {
    const name = fullName(it);
    if (!(await confirmed(`Verify ${name}?`, "This reads every row's key, and changes no row.", "Verify"))) return null;
    const reports = await admin`VERIFY TABLE ${tableName(it)}`;
    await tables.refresh();
    const faults = reports.filter((report) => +report.misplaced + +report.differing > 0);
    if (faults.length === 0) return `${name}: ${plural(sum(reports, "rows"), "row")} checked, and all are in place.`;
    const describe = (report) =>
      `${report.table}: ${report.misplaced} misplaced, ${report.differing} differing. ${report.detail}\n`;
    return notice("warn", faults.map(describe), "To mend them, run ", code(`shardcat verify ${name} --repair`));
  }

  function tableCard(it, shards = []) {
    const isSplit = it.kind !== "global" && shards.length > 1;
    if (!it.created) {
      const hint = ["Not created yet. ", h("a", { href: "#sql" }, "Create it on the SQL page.")];
      return card(fullName(it), muted(rule(it)), empty(hint));
    }
    const aside = h(
      "div.row.compact",
      {},
      muted(rule(it)),
      it.misplaced && badge("bad", "misplaced"),
      isSplit && verdict(spread(shards)),
      it.kind !== "plain" && action("Verify", outcome, () => verify(it), { about: fullName(it) }),
    );
    return card(fullName(it), aside, shardList(shards, isSplit));
  }

  function draw([all, shards]) {
    const own = new Map(byTable(shards).map((list) => [list[0].table.toLowerCase(), list]));
    const cards = all
      .toSorted((a, b) => b.created - a.created || b.place_count - a.place_count)
      .map((it) => tableCard(it, own.get(fullName(it).toLowerCase())));
    return cards.length > 0 ? h("div.columns.wide", {}, cards) : card("Tables", null, empty("There is no table yet."));
  }

  const load = () => Promise.all([call("catalog").then((it) => it.tables), admin`SHOW SHARDS`]);
  const tables = await live(signal, load, draw, 5000);
  return [outcome, tables];
}
