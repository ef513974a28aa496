// The lines in which two texts differ.

import { h } from "./dom.js";

const CONTEXT = 2;
/** Beyond this many pairs of lines, the changed part is shown as replaced whole. */
const MAX_PAIRS = 4_000_000;

/** `[sign, line]` for each line, by the longest common subsequence. */
function align(old, next) {
  const signed = (sign, lines) => lines.map((line) => [sign, line]);
  let [head, tail] = [0, 0];
  const shortest = Math.min(old.length, next.length);
  while (head < shortest && old[head] === next[head]) head++;
  while (head + tail < shortest && old.at(-1 - tail) === next.at(-1 - tail)) tail++;
  const [a, b] = [old, next].map((lines) => lines.slice(head, lines.length - tail));
  const middle = [];
  let [i, j] = [0, 0];
  if (a.length * b.length <= MAX_PAIRS) {
    const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
    for (let x = a.length - 1; x >= 0; x--) {
      for (let y = b.length - 1; y >= 0; y--) {
        common[x][y] = a[x] === b[y] ? common[x + 1][y + 1] + 1 : Math.max(common[x + 1][y], common[x][y + 1]);
      }
    }
    while (i < a.length && j < b.length) {
      const sign = a[i] === b[j] ? "" : common[i + 1][j] >= common[i][j + 1] ? "−" : "+";
      middle.push([sign, sign === "+" ? b[j] : a[i]]);
      if (sign !== "+") i++;
      if (sign !== "−") j++;
    }
  }
  const [before, after] = [old.slice(0, head), old.slice(old.length - tail)];
  return [
    ...signed("", before),
    ...middle,
    ...signed("−", a.slice(i)),
    ...signed("+", b.slice(j)),
    ...signed("", after),
  ];
}

export function diff(oldText, nextText) {
  const lines = align(oldText.split(/\r?\n/), nextText.split(/\r?\n/));
  const isNearChange = (at) => lines.slice(Math.max(at - CONTEXT, 0), at + CONTEXT + 1).some(([sign]) => sign);
  const line = (tone, ...cells) =>
    h(
      `div.${tone}`,
      {},
      cells.map((cell) => h("code", {}, cell)),
    );
  let number = 0;
  const shown = lines.map(([sign, text], at) => {
    if (sign !== "−") number++;
    if (isNearChange(at)) return line({ "+": "good", "−": "bad" }[sign] ?? "", sign !== "−" && number, sign, text);
    return at > 0 && isNearChange(at - 1) && line("", "⋯", "", "");
  });
  return h("div.diff.scroll", {}, shown);
}
