// The pieces that several pages have.

import { fill, h } from "./dom.js";

export const brand = () => h("div.brand", {}, h("img", { src: "icon.svg", alt: "", width: 26 }), "shardcat");
export const badge = (tone, text) => h(`span.badge.${tone}`, {}, text);
export const dot = (tone) => h(`span.dot.${tone}`);
export const code = (text) => h("code", {}, text);
export const clamped = (text) => h("code.clamped", { title: text }, text);
export const muted = (text) => h("span.muted", {}, text);
export const empty = (text) => h("p.empty", {}, text);
export const row = (...children) => h("div.row", {}, children);
export const spacer = () => h("span.spacer");
export const body = (...children) => h("div.body.stack", {}, children);
export const field = (label, control, hint) => h("label", {}, label, control, hint && h("small", {}, hint));
export const notice = (tone, ...text) => h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : "status" }, text);
export const failure = (error) => notice("bad", error.message);

export function card(title, aside, ...content) {
  return h("section.card", { ariaLabel: title }, h("header.row", {}, h("h2", {}, title), spacer(), aside), content);
}

/** `share` and `mark` are fractions of its length. */
export function bar(tone, share, mark) {
  return h(`div.bar.${tone}.${mark ? "marked" : ""}`, { "--share": Math.min(share || 0, 1), "--mark": mark ?? 0 });
}

export function select(options, properties = {}) {
  const option = ([value, text]) => h("option", { value }, text);
  return h(
    "select",
    properties,
    options.map((it) => option(Array.isArray(it) ? it : [it, it])),
  );
}

/** A column is `[heading, row => content, "number" | "long"]`. */
export function table(columns, rows, whenEmpty) {
  if (rows.length === 0 && whenEmpty) return empty(whenEmpty);
  const head = h(
    "tr",
    {},
    columns.map(([heading, , kind = ""]) => h(`th.${kind}`, {}, heading)),
  );
  const line = (item) =>
    h(
      "tr",
      {},
      columns.map(([, cell, kind = ""]) => h(`td.${kind}`, {}, cell(item))),
    );
  return h("div.scroll", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, rows.map(line))));
}

/** Shows in `outcome` what `work` returns, a string being good news, or how it failed. */
export async function perform(control, outcome, work) {
  Object.assign(control, { disabled: true, ariaBusy: "true" });
  fill(outcome);
  try {
    const result = await work();
    fill(outcome, typeof result === "string" ? notice("good", result) : result);
  } catch (error) {
    fill(outcome, failure(error));
  }
  Object.assign(control, { disabled: false, ariaBusy: null });
  outcome.firstChild?.scrollIntoView({ block: "nearest" });
}

/** `about` tells apart the buttons of a table's rows. */
export function action(label, outcome, work, { kind = "", about = "" } = {}) {
  const onclick = () => perform(button, outcome, work);
  const button = h(`button.${kind}`, { type: "button", ariaLabel: `${label} ${about}`.trim(), onclick }, label);
  return button;
}

export function confirmed(question, consequence, verb) {
  const choice = (selector, label, value) => h(selector, { onclick: () => dialog.close(value) }, label);
  const choices = row(spacer(), choice("button", "Back", ""), choice("button.primary", verb, "yes"));
  const dialog = h("dialog", {}, h("div.stack", {}, h("h2", {}, question), h("p", {}, consequence), choices));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
