// A line chart of recent samples. Pointing at it reads an earlier one.

import { fill, h, svg } from "./dom.js";
import { clock } from "./format.js";
import { body, card, dot, muted } from "./parts.js";

const SPAN_MS = 5 * 60_000;

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => unit * step >= value);
}

/** Runs of points, broken where a sample has no value. */
function runs(samples, field, point) {
  const found = [[]];
  for (const sample of samples) {
    if (sample[field] === null) found.push([]);
    else found.at(-1).push(point(sample));
  }
  return found.filter((run) => run.length > 0);
}

/** A series is `{ field, label, tone }`. The element has `update(samples)`. */
export function chart(title, series, format) {
  const [readings, when, values] = [h("div.row.readings"), h("small"), h("div.axis.values")];
  const [lines, cursor] = [svg("g", {}), svg("path", { class: "cursor" })];
  const rules = svg("path", { class: "rule", d: "M0 0H100M0 50H100M0 100H100" });
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title };
  const plot = svg("svg", frame, rules, lines, cursor);
  let samples = [];
  let pointer = null;
  const x = (sample) => 100 - ((samples.at(-1).time - sample.time) / SPAN_MS) * 100;

  function read() {
    const pointed = pointer !== null && samples.find((sample) => x(sample) >= pointer);
    const sample = pointed || samples.at(-1);
    cursor.setAttribute("d", pointed ? `M${x(pointed)} 0V100` : "");
    fill(when, pointed && clock(pointed.time));
    const reading = ({ field, label, tone }) =>
      h(
        "span",
        {},
        h("span.figure", {}, format(sample?.[field])),
        " ",
        series.length > 1 && dot(tone),
        " ",
        muted(label),
      );
    fill(readings, series.map(reading));
  }

  function update(all) {
    samples = all.filter((sample) => all.at(-1).time - sample.time <= SPAN_MS);
    const top = roundUp(Math.max(...samples.flatMap((sample) => series.map(({ field }) => sample[field])), 0) || 1);
    const draw = ({ field, tone }) =>
      runs(samples, field, (sample) => [x(sample), 100 - (sample[field] / top) * 100]).map((run) => [
        svg("path", { class: `area ${tone}`, d: `M${run[0][0]} 100L${run.join("L")}V100Z` }),
        svg("path", { class: `line ${tone}`, d: `M${run.join("L")}h0.2` }),
      ]);
    fill(lines, series.map(draw));
    fill(
      values,
      [format(top), format(top / 2), "0"].map((text) => h("span", {}, text)),
    );
    read();
  }

  plot.onpointermove = plot.onpointerleave = (event) => {
    const { left, width } = plot.getBoundingClientRect();
    pointer = event.type === "pointerleave" ? null : Math.min(((event.clientX - left) / width) * 100, 100);
    read();
  };
  const times = h("div.axis.times", {}, h("span", {}, "5 min ago"), h("span", {}, "now"));
  return Object.assign(card(title, when, body(readings, h("div.chart", {}, values, plot, times))), { update });
}
