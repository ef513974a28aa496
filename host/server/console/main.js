// The frame, and the choice of page.

import { call, isLoggedIn, logOut, onLoginChange } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { brand, failure } from "./lib/parts.js";
import configuration from "./pages/configuration.js";
import login from "./pages/login.js";
import overview from "./pages/overview.js";
import plugins from "./pages/plugins.js";
import resharding from "./pages/resharding.js";
import servers from "./pages/servers.js";
import shards from "./pages/shards.js";
import sql from "./pages/sql.js";
import statements from "./pages/statements.js";

const PAGES = [
  ["Overview", overview, "This proxy's traffic over the last five minutes, and what stands behind it."],
  ["Servers", servers, "Each group's primary and replicas, and the proxies in front of them."],
  ["Shards", shards, "Where each table's rows are. Counts are the servers' estimates."],
  ["Statements", statements, "What takes this proxy's time, by shape: a statement without its literals."],
  ["Plugins", plugins, "The WebAssembly functions that place rows, and the Catlets that answer statements."],
  ["Configuration", configuration, "A change is checked first, and takes effect whole or not at all."],
  ["Resharding", resharding, "Move a table to another layout while clients use it."],
  ["SQL", sql, "Statements run with your own rights, as they would from any client."],
].map(([title, draw, about]) => ({ title, draw, about, hash: `#${title.toLowerCase()}` }));

let visit = new AbortController();

async function show() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  if (!isLoggedIn()) {
    document.title = "Log in · shardcat";
    document.body.replaceChildren(login());
    document.querySelector("input").focus();
    return;
  }
  const page = PAGES.find(({ hash }) => hash === location.hash) ?? PAGES[0];
  let catalog, content;
  try {
    catalog = await call("catalog", {}, signal);
    content = await page.draw({ catalog, signal });
  } catch (error) {
    content = failure(error);
  }
  if (signal.aborted) return;
  document.title = `${page.title} · shardcat`;
  const heading = h("header", {}, h("h1", {}, page.title), h("p", {}, page.about));
  document.body.replaceChildren(h("div.frame", {}, side(page, catalog), h("main.stack", {}, heading, content)));
  scrollTo(0, 0);
}

function side(current, catalog) {
  const link = (page) => h("a", { href: page.hash, ariaCurrent: page === current ? "page" : null }, page.title);
  const account = h("div", {}, catalog?.user, catalog && h("small", {}, `v${catalog.version}`));
  const footer = h("footer", {}, account, h("button", { onclick: logOut }, "Log out"));
  return h("aside.side", {}, h("div", {}, brand(), h("nav", {}, PAGES.map(link)), footer));
}

addEventListener("hashchange", show);
onLoginChange(show);
show();
