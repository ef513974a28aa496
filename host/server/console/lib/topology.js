// Draws the groups, with their servers and nodes.

import { h } from "./dom.js";
import { duration } from "./format.js";
import { badge, code, dot, muted, spacer } from "./parts.js";

const MAX_NODES = 12;

/** A tone and a word. */
export function condition({ health, role, reads, status }) {
  if (health !== "up") return ["bad", health];
  if (status === "NA") return ["warn", "set aside"];
  return role === "replica" && reads === "no" ? ["warn", "not read"] : ["good", "up"];
}

function server(it) {
  const [tone, word] = condition(it);
  const lag = it.role === "replica" && it.lag_ms ? `replica, lag ≤ ${duration(it.lag_ms)}` : it.role;
  const state = tone === "good" ? muted(lag) : badge(tone, `${it.role}, ${word}`);
  return h(`div.row.${it.role}`, { title: it.remark ?? "" }, dot(tone), code(it.server), spacer(), state);
}

export function topology(servers, nodes) {
  const group = ([name, members]) => {
    const own = nodes.filter((node) => node.group === name);
    const chips = own.slice(0, MAX_NODES).map((node) => h("span.chip", { title: node.database }, node.name));
    const more = own.length > MAX_NODES && muted(`and ${own.length - MAX_NODES} more`);
    const ordered = members.toSorted((a, b) => (b.role === "primary") - (a.role === "primary"));
    return h(
      "div.group.stack",
      {},
      h("div.row.chips", {}, h("h3", {}, name), spacer(), chips, more),
      ordered.map(server),
    );
  };
  return h("div.columns.groups", {}, [...Map.groupBy(servers, (it) => it.group)].map(group));
}
