import { admin } from "../lib/api.js";
import { diff } from "../lib/diff.js";
import { fill, h } from "../lib/dom.js";
import { drafts, editor } from "../lib/editor.js";
import { moment } from "../lib/format.js";
import { live } from "../lib/live.js";
import { action, badge, body, card, code, confirmed, empty, notice, row, spacer, table } from "../lib/parts.js";

/** The text that the draft began from. */
const BASE = "configuration base";
const TONES = { added: "good", changed: "warn", removed: "bad" };

/** A text area has only line feeds. */
export async function currentConfiguration() {
  const [it] = await admin`SHOW CONFIG`;
  return { ...it, toml: it.toml.replaceAll("\r\n", "\n") };
}

function effects(title, changes) {
  const columns = [
    ["Setting", (it) => it.setting],
    ["Change", (it) => (TONES[it.change] ? badge(TONES[it.change], it.change) : it.change), "long"],
  ];
  return card(title, null, table(columns, changes, "No setting differs."));
}

function history(rows) {
  const columns = [
    ["Revision", (it) => it.revision],
    ["By", (it) => it.user],
    ["When", (it) => moment(it.time)],
    ["SHA-256", (it) => code(it.sha256.slice(0, 8)), "number"],
  ];
  return table(columns, rows);
}

export default async function ({ signal }) {
  const { path, toml, editable } = await currentConfiguration();
  const [outcome, difference] = [h("div.stack"), h("div")];
  const text = editor("Configuration", 28, {
    text: toml,
    readOnly: editable !== "yes",
    oninput: () => (fill(outcome), compare()),
  });
  const isEdited = () => text.area.value !== drafts.get(BASE);

  function compare() {
    fill(difference, isEdited() ? diff(drafts.get(BASE), text.area.value) : empty("Your edits show here."));
  }

  function startFrom(base) {
    drafts.set(BASE, base);
    text.set(base);
  }

  async function finish(title, changes) {
    startFrom((await currentConfiguration()).toml);
    await revisions.refresh();
    return effects(title, changes);
  }

  async function validate() {
    const changes = await admin`CONFIG CHECK ${text.area.value}`;
    return [notice("good", "It is valid."), effects("What would change", changes)];
  }

  async function apply() {
    const { toml: now } = await currentConfiguration();
    if (now !== drafts.get(BASE)) {
      drafts.set(BASE, now);
      compare();
      return notice(
        "warn",
        "The configuration changed while you were editing. The difference now shows what applying would undo.",
      );
    }
    const wanted = text.area.value;
    const changes = await admin`CONFIG CHECK ${wanted}`;
    const summary = changes.map((it) => `${it.setting}: ${it.change}`).join("; ") || "No setting differs.";
    if (!(await confirmed("Apply this configuration?", summary, "Apply"))) return null;
    return finish("Applied", await admin`CONFIG APPLY ${wanted}`);
  }

  const replace = (question, verb, title, run) => async () =>
    (await confirmed(question, "It takes effect at once, and edits here are dropped.", verb)) &&
    finish(title, await run());
  const reload = replace("Read the configuration's file again?", "Reload", "Reloaded", () => admin`RELOAD`);
  const rollBack = replace(
    "Return to the previous configuration?",
    "Roll back",
    "Rolled back",
    () => admin`CONFIG ROLLBACK`,
  );

  if (!drafts.has(BASE) || !isEdited()) startFrom(toml);
  compare();
  const revisions = await live(signal, () => admin`SHOW CONFIG HISTORY`, history, 4000);
  const buttons =
    editable === "yes"
      ? [
          action("Validate", outcome, validate),
          action("Apply", outcome, apply, { kind: "primary" }),
          action("Discard edits", outcome, async () => startFrom((await currentConfiguration()).toml)),
        ]
      : notice("plain", "This configuration cannot be edited here. Change its files, and reload.");
  const source = card(
    "Text",
    h("code.muted", {}, path),
    body(text, row(buttons, spacer(), action("Reload the file", outcome, reload))),
  );
  const past = card("History", h("div.compact", {}, action("Roll back", outcome, rollBack)), revisions);
  return h("div.columns.split", {}, source, h("div.stack", {}, outcome, card("Difference", null, difference), past));
}
