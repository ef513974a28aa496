import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { drafts, editor } from "../lib/editor.js";
import { count, duration, fullName, plural } from "../lib/format.js";
import { live } from "../lib/live.js";
import { action, body, card, clamped, code, muted, notice, row, select, spacer, table } from "../lib/parts.js";
import { isPlan, plan } from "../lib/plan.js";

const SCHEMA = "SQL schema";
const identifier = (name) => `\`${name.replaceAll("`", "``")}\``;

function result(it) {
  const size = it.more ? `the first ${count(it.rows.length)} rows` : plural(it.rows.length, "row");
  const summary = [
    it.columns.length === 0 ? `${plural(it.affected, "row")} affected` : !isPlan(it) && size,
    it.warnings > 0 && plural(it.warnings, "warning"),
    it.ms !== null && duration(it.ms),
  ];
  const cell = (value) => (value === null ? muted("NULL") : h("code.cell", {}, value));
  const columns = it.columns.map(({ name, numeric }, at) => [
    name,
    (cells) => cell(cells[at]),
    numeric ? "number" : "",
  ]);
  const content = isPlan(it) ? body(plan(it.rows)) : columns.length > 0 && table(columns, it.rows);
  const heading = h("header.row.statement", {}, clamped(it.sql), muted(summary.filter(Boolean).join(" · ")));
  return h("section.card.result", {}, heading, content);
}

function report({ results, error, rolled_back }) {
  return [
    error && notice("bad", `Error ${error.code}: ${error.message}`, results.length > 0 && clamped(error.sql)),
    rolled_back && notice("warn", "The transaction was left open, so it was rolled back. Put COMMIT in the same run."),
    results.map(result),
  ];
}

function definition({ schema, name, key }) {
  const columns = (key.length > 0 ? key : ["id"]).map(identifier);
  const lines = [...columns.map((column) => `${column} BIGINT NOT NULL`), `PRIMARY KEY (${columns.join(", ")})`];
  return `CREATE TABLE ${identifier(schema)}.${identifier(name)} (\n  ${lines.join(",\n  ")}\n);\n`;
}

export default async function ({ catalog, signal }) {
  const outcome = h("div.stack");
  const schema = select(catalog.schemas, { ariaLabel: "Schema", onchange: () => drafts.set(SCHEMA, schema.value) });
  if (catalog.schemas.includes(drafts.get(SCHEMA))) schema.value = drafts.get(SCHEMA);
  const text = editor("SQL", 7, { placeholder: "SELECT …" });
  let running = null;
  const stop = h("button.danger", { hidden: true, onclick: () => running.abort() }, "Stop");

  async function send(onlyExplain) {
    const { value, selectionStart, selectionEnd } = text.area;
    const sql = value.slice(selectionStart, selectionEnd).trim() || value;
    running = new AbortController();
    [stop.hidden, run.disabled, explain.disabled] = [false, true, true];
    try {
      const script = { schema: schema.value || null, sql, explain: onlyExplain };
      return report(await call("sql", script, AbortSignal.any([signal, running.signal])));
    } catch (error) {
      if (!running.signal.aborted) throw error;
      return notice("warn", "Stopped. Statements that had already committed stay so.");
    } finally {
      [stop.hidden, run.disabled, explain.disabled] = [true, false, false];
      missing.refresh();
    }
  }

  function drawMissing(tables) {
    const begin = (it) => {
      text.set(definition(it));
      text.area.focus();
      return notice(
        "accent",
        `Add the columns, and run it. The rule then creates ${plural(it.place_count, "physical table")}.`,
      );
    };
    const places = (it) => [
      clamped(it.places.join(", ")),
      it.place_count > it.places.length && muted(`${count(it.place_count)} in all`),
    ];
    const columns = [
      ["Table", fullName],
      ["Key", (it) => code(it.key.join(", "))],
      ["Physical tables", places, "long"],
      ["", (it) => action("Create…", outcome, () => begin(it), { about: fullName(it) }), "number"],
    ];
    return tables.length > 0 && card("Configured, and not created yet", null, table(columns, tables));
  }

  const run = action("Run", outcome, () => send(false), { kind: "primary" });
  const explain = action("Explain", outcome, () => send(true));
  text.area.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run.click();
  };
  const missing = await live(
    signal,
    async () => (await call("catalog")).tables.filter((it) => !it.created),
    drawMissing,
    10_000,
  );
  const hint = muted("Ctrl+Enter runs the selection, or everything. Each run is a session of its own.");
  return [
    card(
      `As ${catalog.user}`,
      h("label.row", {}, "Schema", schema),
      body(text, row(run, explain, stop, spacer(), hint)),
    ),
    outcome,
    missing,
  ];
}
