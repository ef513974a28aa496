// How evenly a table's rows are spread.

import { h } from "./dom.js";
import { count, sum } from "./format.js";
import { badge } from "./parts.js";

/** Smaller tables are uneven by chance. */
const TELLING_ROWS = 100;

/** `tone(rows)` marks a shard that has well over its share. */
export function spread(shards, field = "rows") {
  const total = sum(shards, field);
  const mean = total / shards.length;
  const most = shards.reduce((most, shard) => Math.max(most, +shard[field]), 0);
  // A server that is down gives no count, which must not look like skew.
  const isPartial = shards.some((shard) => !shard[field]);
  const tone = (rows) =>
    isPartial || total < TELLING_ROWS || rows < 1.25 * mean ? "accent" : rows < 2 * mean ? "warn" : "bad";
  return { total, mean, most, tone, isPartial };
}

export function verdict({ total, mean, most, tone, isPartial }) {
  if (isPartial) return badge("plain", "not all known");
  if (total < TELLING_ROWS) return badge("plain", total === 0 ? "empty" : "few rows");
  const text = tone(most) === "accent" ? badge("good", "even") : badge(tone(most), `${(most / mean).toFixed(1)}× skew`);
  return Object.assign(text, { title: `The largest shard has ${(most / mean).toFixed(2)} times the mean` });
}

/** A column for each shard. */
export function profile(shards, { most, tone }) {
  const column = ({ node, physical, rows }) =>
    h(`div.${tone(rows)}`, { "--share": rows / most || 0, title: `${physical} on ${node}: ${count(rows)} rows` });
  return h("div.skew", { "--count": shards.length }, shards.map(column));
}

export function byTable(shards) {
  return [...Map.groupBy(shards, (shard) => shard.table.toLowerCase()).values()];
}
