import { admin, piece } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, seconds } from "../lib/format.js";
import { live } from "../lib/live.js";
import { action, badge, card, code, confirmed, muted, perform, select, table } from "../lib/parts.js";
import { condition } from "../lib/topology.js";

const STATUSES = [
  ["RW", "Read and write", piece`RW`],
  ["R", "Read only", piece`R`],
  ["W", "Write only", piece`W`],
  ["NA", "Set aside", piece`NA`],
  ["DEFAULT", "As configured", piece`DEFAULT`],
];

function proxies(rows) {
  const columns = [
    ["Proxy", (it) => code(it.proxy)],
    ["Listens on", (it) => code(it.listen)],
    ["Revision", (it) => it.revision, "number"],
    ["Last seen", (it) => (+it.seen_seconds ? `${seconds(it.seen_seconds)} ago` : "now"), "number"],
    ["State", (it) => (it.problem ? [badge("bad", "problem"), " ", it.problem] : badge("good", "in step")), "long"],
  ];
  return card("Proxies", null, table(columns, rows));
}

function doubts(rows) {
  const columns = [
    ["Transaction", (it) => code(it.xid), "long"],
    ["Group", (it) => it.group],
    ["Decided on", (it) => it.deciding_node],
    ["Age", (it) => seconds(it.seconds), "number"],
    ["State", (it) => it.state, "long"],
  ];
  return card(
    "Transactions in doubt",
    null,
    table(columns, rows, "None. Every commit has reached all of its servers."),
  );
}

export default async function ({ signal }) {
  const outcome = h("div.stack");

  async function setStatus({ server }, status) {
    const [, name, keyword] = STATUSES.find(([value]) => value === status);
    const consequence = "Statements that no other server of the group can take will fail.";
    try {
      if (!(await confirmed(`Change ${server} to “${name}”?`, consequence, "Change"))) return null;
      await admin`SET SERVER ${server} STATUS ${keyword}`;
      return `${server} is now “${name}”.`;
    } finally {
      await groups.refresh();
    }
  }

  async function switchTo({ group, server }) {
    if (
      !(await confirmed(
        `Make ${server} the primary of ${group}?`,
        "It must be writable already. Statements wait during the switch.",
        "Switch",
      ))
    )
      return null;
    await admin`SWITCH PRIMARY ${group} TO ${server}`;
    await groups.refresh();
    return `${server} is the primary of ${group}.`;
  }

  function status(it) {
    const onchange = () => perform(list, outcome, () => setStatus(it, list.value));
    const list = select(STATUSES, { value: it.status, ariaLabel: `Status of ${it.server}`, onchange });
    return list;
  }

  const columns = [
    ["Group", (it) => h("strong", {}, it.group)],
    ["Server", (it) => code(it.server)],
    ["Role", (it) => badge(it.role === "primary" ? "second" : "plain", it.role)],
    ["Health", (it) => [badge(...condition(it)), it.remark && h("div", {}, muted(it.remark))], "long"],
    ["Lag", (it) => it.lag_ms && `≤ ${duration(it.lag_ms)}`, "number"],
    ["Weights", (it) => code(it.weights)],
    ["Connections", (it) => count(it.connections), "number"],
    ["Statements", (it) => count(it.statements), "number"],
    ["Status", status],
    [
      "",
      (it) =>
        it.role !== "primary" &&
        it.health === "up" &&
        action("Switch to", outcome, () => switchTo(it), { about: it.server }),
      "number",
    ],
  ];
  const [groups, ...others] = await Promise.all([
    live(
      signal,
      () => admin`SHOW SERVERS`,
      (rows) => card("Groups", null, table(columns, rows)),
    ),
    live(signal, () => admin`SHOW PROXIES`, proxies),
    live(signal, () => admin`SHOW TRANSACTIONS`, doubts),
  ]);
  return [outcome, groups, others];
}
