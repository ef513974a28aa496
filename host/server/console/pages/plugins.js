import { admin, bytes, call, optional, piece, tableName } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, fullName, moment } from "../lib/format.js";
import { live } from "../lib/live.js";
import { action, badge, bar, body, card, code, confirmed, field, muted, row, select, table } from "../lib/parts.js";

const UPLOAD = "";
const TONES = { checked: "good", sampled: "plain", misplaced: "bad", catlet: "second" };
const DIGITS = new TextEncoder().encode("0123456789abcdef");

async function hexOf(file) {
  const content = new Uint8Array(await file.arrayBuffer());
  const digits = new Uint8Array(content.length * 2);
  content.forEach((byte, at) => {
    digits[2 * at] = DIGITS[byte >> 4];
    digits[2 * at + 1] = DIGITS[byte & 15];
  });
  return new TextDecoder().decode(digits);
}

const lines = (text) => text.split("\n").filter((line) => line.trim());

function property(line) {
  const at = line.indexOf("=");
  if (at < 0) throw new Error(`The property “${line}” has no “=”.`);
  return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
}

/** The fields that describe a plugin. `read()` gives null settings where the table's own are kept. */
function candidateForm(defaults) {
  const component = h("input", { type: "file", accept: ".wasm" });
  const upload = field("Component", component);
  const choices = [[UPLOAD, "Upload a component"], ...defaults.map((name) => [name, `Default: ${name}`])];
  const source = select(choices, { onchange: () => (upload.hidden = source.value !== UPLOAD) });
  const properties = h("textarea", { rows: 3, spellcheck: false, placeholder: "name = value" });
  const [mapName, map] = [h("input", { value: "map" }), h("input", { type: "file" })];
  const keep = h("input", { type: "checkbox", checked: true });

  async function read() {
    const [file] = source.value === UPLOAD ? component.files : [];
    if (source.value === UPLOAD && !file) return null;
    const settings = (entries) => (entries.length > 0 || !keep.checked ? Object.fromEntries(entries) : null);
    return {
      name: file ? file.name.replace(/\.wasm$/, "") : source.value,
      component: file ? await hexOf(file) : null,
      properties: settings(lines(properties.value).map(property)),
      files: settings(map.files[0] ? [[mapName.value, await hexOf(map.files[0])]] : []),
    };
  }
  const fields = [
    h("div.columns.pair", {}, field("Plugin", source), upload),
    field("Properties", properties),
    h("div.columns.pair", {}, field("Map file", map), field("The plugin calls it", mapName)),
    h("label.row", {}, keep, "Keep the table's properties and map files where none are given"),
  ];
  return { fields, read };
}

function load({ name, component, properties, files }, target, allowMisplaced) {
  const list = (settings, literal) => Object.entries(settings).map(([key, value]) => piece`${key} = ${literal(value)}`);
  return admin`PLUGIN LOAD ${component === null ? piece`DEFAULT ${name}` : piece`${bytes(component)} AS ${name}`}
    ${optional(target, () => piece`FOR TABLE ${tableName(target)}`)}
    ${optional(properties, () => piece`PROPERTIES (${list(properties, String)})`)}
    ${optional(files, () => piece`FILES (${list(files, bytes)})`)}
    ${optional(target && allowMisplaced, () => piece`ALLOW MISPLACED`)}`;
}

async function tryKeys({ schema, name }, keys, candidate) {
  const locate = (candidate) => call("locate", { schema, table: name, keys, candidate });
  const [now, next] = await Promise.all([locate(null), candidate && locate(candidate)]);
  const place = (it) => (it.error ? muted(it.error) : [h("strong", {}, it.nodes), " ", code(it.table)]);
  const moves = (at) => JSON.stringify(now[at]) !== JSON.stringify(next[at]);
  const columns = [
    ["Key", (at) => code(keys[at])],
    ["Now", (at) => place(now[at]), "long"],
    next && [`With ${candidate.name}`, (at) => [place(next[at]), " ", moves(at) && badge("warn", "differs")], "long"],
  ];
  return table(columns.filter(Boolean), [...keys.keys()]);
}

function progress(rows) {
  const line = (it) => [
    muted(`${it.table}: ${it.doing}, ${count(it.rows)} rows`),
    bar("accent", it.rows / it.expected_rows),
  ];
  return rows.length > 0 && card("Running checks", null, body(rows.map(line)));
}

export default async function ({ catalog, signal }) {
  const [outcome, loaded, places] = [h("div.stack"), h("div.stack"), h("div.stack")];
  const tables = catalog.tables.toSorted((a, b) => (b.kind === "sharded") - (a.kind === "sharded"));
  const choices = [...tables.map((it, at) => [at, fullName(it)]), ["none", "No table: a Catlet for hints"]];
  const target = select(choices, { onchange: () => fill(places) });
  const form = candidateForm(catalog.plugins);
  const allowMisplaced = h("input", { type: "checkbox" });
  const keys = h("textarea", { rows: 4, spellcheck: false, placeholder: "1\n2\n1003" });

  async function undo(it, verb, keyword) {
    const isCatlet = it.placement === "catlet";
    const name = isCatlet ? it.plugin : it.table;
    const consequence = isCatlet
      ? "Statements that are running finish first."
      : "It is refused if a stored row would be lost from sight.";
    if (!(await confirmed(`${verb} the plugin for ${name}?`, consequence, verb))) return null;
    const owner = () => tables.find((own) => fullName(own).toLowerCase() === name.toLowerCase());
    const [now] =
      await admin`PLUGIN ${keyword} FOR ${isCatlet ? piece`CATLET ${name}` : piece`TABLE ${tableName(owner())}`}`;
    await list.refresh();
    return isCatlet ? `${name} is ${now ? "back at an earlier version" : "gone"}.` : `${name} now uses ${now.plugin}.`;
  }

  async function bind() {
    const [candidate, chosen] = [await form.read(), tables[target.value]];
    if (!candidate) throw new Error("Choose a component, or a default plugin.");
    await load(candidate, chosen, allowMisplaced.checked);
    fill(places);
    await list.refresh();
    return chosen ? `${fullName(chosen)} now uses ${candidate.name}.` : `${candidate.name} is loaded.`;
  }

  async function locate() {
    if (!tables[target.value]) throw new Error("Choose a table.");
    if (lines(keys.value).length === 0) throw new Error("Type some keys.");
    return tryKeys(tables[target.value], lines(keys.value), await form.read());
  }

  function drawList([plugins, calls]) {
    const tally = (it, field) => calls.find(({ sha256 }) => sha256 === it.sha256)?.[field];
    const button = (it, verb, keyword) =>
      action(verb, outcome, () => undo(it, verb, keyword), { about: it.table || it.plugin });
    const buttons = (it) =>
      row(
        +it.rollbacks > 0 && button(it, "Roll back", piece`ROLLBACK`),
        it.source !== "configured" && button(it, "Unload", piece`UNLOAD`),
      );
    const columns = [
      ["Table", (it) => it.table || muted("by hint")],
      [
        "Plugin",
        (it) => [h("strong", {}, it.plugin), " ", h("code.muted", { title: it.sha256 }, it.sha256.slice(0, 8))],
      ],
      ["Properties", (it) => code(it.properties), "long"],
      ["Placement", (it) => badge(TONES[it.placement] ?? "plain", it.placement)],
      ["Source", (it) => muted(it.source.replace(/(?<= at )\S+$/, moment)), "long"],
      ["Calls", (it) => count(tally(it, "calls")), "number"],
      ["Failures", (it) => count(tally(it, "failures")), "number"],
      ["", buttons, "number"],
    ];
    return card(
      "In use",
      muted("A plugin's calls are counted over all of its tables."),
      table(columns, plugins, "No table is sharded, and no Catlet is loaded."),
    );
  }

  const [list, checks] = await Promise.all([
    live(signal, () => Promise.all([admin`PLUGIN LIST`, admin`SHOW PLUGIN CALLS`]), drawList, 4000),
    live(signal, () => admin`SHOW PROGRESS`, progress, 1000),
  ]);
  const loader = body(
    field("Table", target),
    form.fields,
    h("label.row", {}, allowMisplaced, "Allow misplaced rows: ask every shard until they are repaired"),
    row(action("Load and bind", loaded, bind, { kind: "primary" }), muted("Every stored key is checked first.")),
    loaded,
  );
  const hint =
    "One on each line, with commas between a key's columns. A plugin that is chosen here is tried too, without being loaded.";
  const trial = body(field("Keys", keys, hint), row(action("Try keys", places, locate)));
  return [
    outcome,
    list,
    checks,
    h("div.columns.wide", {}, card("Load a plugin", null, loader), card("Try keys", null, trial, places)),
  ];
}
