// Draws EXPLAIN's rows: each step, below the statements that feed it.

import { h } from "./dom.js";
import { plural } from "./format.js";
import { code, muted } from "./parts.js";

const MAX_SOURCES = 8;

function steps(rows) {
  const found = [];
  for (const [name, node, sql] of rows) {
    if (found.at(-1)?.name !== name) found.push({ name, sources: [] });
    if (node) found.at(-1).sources.push({ node, sql });
  }
  return found;
}

function step({ name, sources }) {
  const box = (...content) => h("div.source", {}, h("div.group.stack", {}, content));
  const boxes = sources.slice(0, MAX_SOURCES).map(({ node, sql }) => box(h("h3", {}, node), code(sql)));
  if (sources.length > MAX_SOURCES) boxes.push(box(muted(`and ${sources.length - MAX_SOURCES} more`)));
  const feed = sources.length > 0 && [h("div.sources", {}, boxes), h("div.stem")];
  const width = sources.length > 1 && [" ", muted(plural(sources.length, "statement"))];
  return h("li", {}, feed, h("div.step.accent", {}, name, width));
}

export const isPlan = ({ sql, columns }) =>
  /\b(explain|desc|describe)\b/i.test(sql) && columns.map(({ name }) => name).join() === "plan,node,sql";

export const plan = (rows) => h("ol.plan", {}, steps(rows).map(step), h("li", {}, h("div.step.plain", {}, "Client")));
