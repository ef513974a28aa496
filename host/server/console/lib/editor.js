// A text area with line numbers.

import { h } from "./dom.js";

/** The text of each editor outlives a change of page, but not of login. It may hold passwords, so it is never stored. */
export const drafts = new Map();

/** The element has `area`, and `set(text)`. */
export function editor(label, lines, { text = "", oninput, ...properties }) {
  const numbers = h("pre", { ariaHidden: "true" });
  const area = h("textarea", { ariaLabel: label, spellcheck: false, value: drafts.get(label) ?? text, ...properties });
  const follow = () => (numbers.scrollTop = area.scrollTop);
  const number = () =>
    (numbers.textContent = area.value
      .split("\n")
      .map((_, at) => at + 1)
      .join("\n"));
  area.onscroll = follow;
  area.oninput = () => {
    drafts.set(label, area.value);
    number();
    follow();
    oninput?.();
  };
  function set(value) {
    area.value = value;
    area.oninput();
  }
  number();
  return Object.assign(h("div.editor", { "--lines": lines }, numbers, area), { area, set });
}
