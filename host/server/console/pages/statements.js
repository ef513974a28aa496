import { admin } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, moment, sum } from "../lib/format.js";
import { live } from "../lib/live.js";
import { action, badge, bar, card, clamped, code, confirmed, muted, row, select, table } from "../lib/parts.js";

const SHOWN = 50;
const mean = (it) => it.total_ms / it.count || 0;
const ORDERS = {
  "Most time": (it) => it.total_ms,
  "Most runs": (it) => it.count,
  "Slowest on average": mean,
  "Most errors": (it) => it.errors,
};

function slow(rows) {
  const columns = [
    ["Statement", (it) => clamped(it.statement), "long"],
    ["User", (it) => it.user],
    ["When", (it) => moment(it.time)],
    ["Took", (it) => duration(it.ms), "number"],
  ];
  return card("Slow statements", null, table(columns, rows, "No statement has taken as long as monitor.slow_ms."));
}

function restriction({ per_second, concurrent }) {
  const limits = [
    +per_second > 0 && `${count(per_second)} a second`,
    +concurrent > 0 && `${count(concurrent)} at once`,
  ];
  return limits.some(Boolean) ? badge("warn", limits.filter(Boolean).join(", ")) : badge("bad", "blocked");
}

export default async function ({ signal }) {
  const outcome = h("div.stack");
  const order = select(Object.keys(ORDERS), { ariaLabel: "Order", onchange: () => shapes.refresh() });
  const filter = h("input", {
    type: "search",
    placeholder: "Filter",
    ariaLabel: "Filter",
    oninput: () => shapes.refresh(),
  });

  async function block({ digest, shape }) {
    if (!(await confirmed("Refuse every statement of this shape?", code(shape), "Block"))) return null;
    await admin`BLOCK ${digest}`;
    await blocks.refresh();
    return "The shape is blocked.";
  }

  async function unblock({ digest }) {
    await admin`UNBLOCK ${digest}`;
    await blocks.refresh();
    return "The shape may run freely again.";
  }

  function drawShapes(all) {
    const [total, size] = [sum(all, "total_ms"), ORDERS[order.value]];
    const matching = all.filter((it) => it.shape.toLowerCase().includes(filter.value.toLowerCase()));
    const columns = [
      ["Shape", (it) => clamped(it.shape), "long"],
      ["Share of time", (it) => bar("accent", it.total_ms / total)],
      ["Total", (it) => duration(it.total_ms), "number"],
      ["Runs", (it) => count(it.count), "number"],
      ["Mean", (it) => duration(mean(it)), "number"],
      ["Longest", (it) => duration(it.max_ms), "number"],
      ["Rows", (it) => count(it.rows), "number"],
      ["Errors", (it) => (+it.errors ? badge("bad", count(it.errors)) : muted("0")), "number"],
      ["", (it) => action("Block", outcome, () => block(it), { about: it.digest }), "number"],
    ];
    const shown = matching.sort((a, b) => size(b) - size(a)).slice(0, SHOWN);
    return table(columns, shown, all.length > 0 ? "No shape matches." : "No statement has run yet.");
  }

  function drawBlocks(rows) {
    const columns = [
      ["Shape", (it) => clamped(it.shape || it.digest), "long"],
      ["Rule", restriction],
      ["Refused", (it) => count(it.refused), "number"],
      ["", (it) => action("Unblock", outcome, () => unblock(it), { about: it.digest }), "number"],
    ];
    return card("Blocked and limited", null, table(columns, rows, "No shape is blocked or limited."));
  }

  const [shapes, blocks, slowLog] = await Promise.all([
    live(signal, () => admin`SHOW SHAPES`, drawShapes, 4000),
    live(signal, () => admin`SHOW BLOCKS`, drawBlocks, 4000),
    live(signal, () => admin`SHOW SLOW`, slow, 4000),
  ]);
  return [outcome, card("Top statements", row(filter, order), shapes), slowLog, blocks];
}
