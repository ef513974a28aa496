import { admin, call } from "../lib/api.js";
import { chart } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { compact, count, duration, fullName } from "../lib/format.js";
import { live } from "../lib/live.js";
import { body, card, clamped, muted, notice, table } from "../lib/parts.js";
import { byTable, profile, spread, verdict } from "../lib/skew.js";
import { topology } from "../lib/topology.js";

const SHOWN = 5;
const link = (href, text) => h("a", { href }, text);

function tiles([traffic, servers]) {
  const tile = (label, figure, tone = "") => h(`div.card.tile.${tone}`, {}, muted(label), h("div.figure", {}, figure));
  const up = servers.filter(({ health }) => health === "up").length;
  return [
    traffic.problem && notice("bad", `This proxy is not ready: ${traffic.problem}`),
    h(
      "div.columns.tiles",
      {},
      tile("Proxy", traffic.problem ? "Not ready" : "Ready", traffic.problem ? "bad" : "good"),
      tile("Servers up", `${up} of ${servers.length}`, up < servers.length ? "bad" : ""),
      tile("Clients", count(traffic.clients)),
      tile("Statements", compact(traffic.statements)),
      tile("Running for", duration(traffic.uptime_ms)),
    ),
  ];
}

function balance(shards, catalog) {
  const split = new Set(
    catalog.tables.filter(({ kind, created }) => created && kind !== "global").map((it) => fullName(it).toLowerCase()),
  );
  const tables = byTable(shards)
    .filter((own) => own.length > 1 && split.has(own[0].table.toLowerCase()))
    .map((own) => ({ name: own[0].table, shards: own, ...spread(own) }));
  const columns = [
    ["Table", (it) => it.name],
    ["Shards", (it) => profile(it.shards, it), "long"],
    ["Rows", (it) => compact(it.total), "number"],
    ["Balance", verdict, "number"],
  ];
  const largest = tables.toSorted((a, b) => b.total - a.total).slice(0, SHOWN);
  return card(
    "Rows per shard",
    link("#shards", "All tables"),
    table(columns, largest, "There is no sharded table yet."),
  );
}

function top(shapes) {
  const columns = [
    ["Shape", (it) => clamped(it.shape), "long"],
    ["Runs", (it) => compact(it.count), "number"],
    ["Time", (it) => duration(it.total_ms), "number"],
  ];
  const list = table(columns, shapes.slice(0, SHOWN), "No statement has run yet.");
  return card("Top statements", link("#statements", "All statements"), list);
}

export default async function ({ catalog, signal }) {
  const latencies = [
    { field: "p99_ms", label: "p99", tone: "second" },
    { field: "p50_ms", label: "median", tone: "accent" },
  ];
  const charts = [
    chart("Throughput", [{ field: "statements", label: "statements a second", tone: "accent" }], compact),
    chart("Latency", latencies, duration),
    chart("Errors", [{ field: "errors", label: "a second", tone: "bad" }], compact),
  ];
  const groups = h("div");
  const drawState = ([traffic, servers]) => {
    charts.forEach((it) => it.update(traffic.samples));
    groups.replaceChildren(topology(servers, catalog.nodes));
    return tiles([traffic, servers]);
  };
  const [state, ...lists] = await Promise.all([
    live(signal, () => Promise.all([call("traffic"), admin`SHOW SERVERS`]), drawState),
    live(
      signal,
      () => admin`SHOW SHARDS`,
      (shards) => balance(shards, catalog),
      10_000,
    ),
    live(signal, () => admin`SHOW SHAPES`, top, 4000),
  ]);
  return [
    state,
    h("div.columns", {}, charts),
    card("Topology", link("#servers", "All servers"), body(groups)),
    h("div.columns.wide", {}, lists),
  ];
}
