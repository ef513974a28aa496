import { logIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { drafts } from "../lib/editor.js";
import { brand, field, muted, perform } from "../lib/parts.js";

export default function () {
  drafts.clear();
  const user = h("input", { autocomplete: "username", autocapitalize: "none", required: true });
  const password = h("input", { type: "password", autocomplete: "current-password" });
  const [button, outcome] = [h("button.primary", {}, "Log in"), h("div.stack")];
  function onsubmit(event) {
    event.preventDefault();
    perform(button, outcome, () => logIn(user.value, password.value));
  }
  const hint = muted("Log in as a user that has admin = true.");
  return h(
    "form.card.login.stack",
    { onsubmit },
    brand(),
    hint,
    field("User", user),
    field("Password", password),
    button,
    outcome,
  );
}
