// Uses the console as an administrator would. Each step waits for what the page must then show.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

const [url, user, password, plugin] = process.argv.slice(2);
const MARKUP = "<b id=marked>bold</b>";

const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage({ viewport: { width: 1360, height: 860 } });
page.setDefaultTimeout(30_000);

const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on(
  "console",
  (line) => line.type() === "error" && !/status of 4(01|03|22)/.test(line.text()) && faults.push(line.text()),
);
page.on("request", (request) => request.url().startsWith(url) || faults.push(`it asked for ${request.url()}`));

const card = (name) => page.getByRole("region", { name, exact: true });
const field = (name) => page.getByRole("textbox", { name: new RegExp(`^${name}`) });
const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
const confirm = (name) => press(name, page.getByRole("dialog"));
const see = (text, within = page) => within.getByText(text).first().waitFor();

async function open(name) {
  await page.getByRole("navigation").getByRole("link", { name }).click();
  await page.getByRole("heading", { name, level: 1 }).waitFor();
}

async function sql(text, button = "Run") {
  await field("SQL").fill(text);
  await press(button);
}

async function edit(name, change) {
  const before = await field(name).inputValue();
  assert.notEqual(change(before), before);
  await field(name).fill(change(before));
}

async function tour(state, expected) {
  for (const [name, text] of Object.entries(expected)) {
    await open(name);
    await see(text);
    assert.deepEqual(await page.getByRole("alert").allTextContents(), [], name);
    assert.equal(await page.locator("#marked").count(), 0, name);
    const folder = process.env.SHARDCAT_SCREENSHOTS;
    if (folder) await page.screenshot({ path: `${folder}/${name.toLowerCase()}-${state}.png`, fullPage: true });
  }
}

async function logIn() {
  await page.goto(url);
  await field("User").fill(user);
  await page.getByLabel("Password").fill("wrong");
  await press("Log in");
  await see("wrong user or password");
  await page.getByLabel("Password").fill(password);
  await press("Log in");
  await see("2 of 2");
  assert.equal(await page.evaluate("document.cookie"), "");
  await page.reload();
}

async function createAndQuery() {
  await open("SQL");
  await press("Create… shop.orders");
  await edit("SQL", (text) => text.replace("NOT NULL,", "NOT NULL, note TEXT,"));
  await press("Run");
  await card("Configured, and not created yet").waitFor({ state: "detached" });
  const rows = Array.from({ length: 301 }, (_, id) => `(${id}, '${MARKUP}')`);
  await sql(`INSERT INTO orders VALUES ${rows}; SELECT note AS \`${MARKUP}\`, SLEEP(0.2) FROM orders WHERE id = 1`);
  await see("301 rows affected");
  await page.getByRole("cell", { name: MARKUP }).waitFor();
  await sql("SELECT nothing FROM orders");
  await see("Error 1054");
  await sql("SELECT SLEEP(600)");
  await press("Stop");
  await see("Stopped.");
  await sql("SELECT id FROM orders ORDER BY id LIMIT 3", "Explain");
  await see("Merge (sort, limit)");
  assert.deepEqual(await page.locator(".plan h3").allTextContents(), ["dn0", "dn1"]);
}

async function blockAndUnblock() {
  await open("Statements");
  await page
    .getByRole("row", { name: /SELECT nothing/ })
    .getByRole("button", { name: "Block" })
    .click();
  await confirm("Block");
  await see("SELECT nothing", card("Blocked and limited"));
  await page.getByRole("button", { name: "Unblock" }).click();
  await see("No shape is blocked");
}

async function setStatus() {
  await open("Servers");
  for (const [status, shown] of [
    ["R", "R"],
    ["DEFAULT", "RW"],
  ]) {
    await page.getByRole("combobox").first().selectOption(status);
    await confirm("Change");
    await see(" is now ");
    assert.equal(await page.getByRole("combobox").first().inputValue(), shown);
  }
}

async function swapPlugin() {
  await open("Plugins");
  await page.getByLabel("Component", { exact: true }).setInputFiles(plugin);
  await field("Properties").fill("from = 1000\nold_count = 1");
  await field("Keys").fill("3\n1003");
  await press("Try keys");
  await page.getByRole("row", { name: /^3 dn1 orders dn0 orders differs/ }).waitFor();
  await press("Load and bind");
  await see("--allow-misplaced");
  await field("Properties").fill("from = 1000\nold_count = 2");
  await press("Load and bind");
  await see("shop.orders now uses grow.");
  await press("Roll back shop.orders");
  await confirm("Roll back");
  await see("shop.orders now uses mod.");
}

async function configure() {
  await open("Configuration");
  await edit("Configuration", (text) => text.replace("slow_ms", "slow_mz"));
  await press("Validate");
  await see("slow_mz", page.getByRole("alert"));
  await edit("Configuration", (text) => text.replace("slow_mz = 100", "slow_ms = 250 # it's a \\ comment"));
  assert.deepEqual(await page.locator(".diff .bad code:last-child").allTextContents(), ["slow_ms = 100"]);
  await press("Validate");
  await see("monitor", card("What would change"));
  await press("Apply");
  await confirm("Apply");
  await see("changed", card("Applied"));
  await see(user, card("History"));
}

async function reshard() {
  await open("Resharding");
  await edit("New configuration", (text) => text.replace('"dn0", "dn1"', '"dn0", "dn1", "dn2"'));
  await press("Plan");
  await see("200 rows to move");
  await page.getByLabel("Rows a second").fill("1");
  await press("Start");
  await confirm("Start");
  await press("Cancel the move");
  await confirm("Cancel it");
  await see("cancelled", card("Progress"));
  await page.getByLabel("Rows a second").clear();
  await press("Start");
  await confirm("Start");
  await see("done", card("Progress"));
  await open("Shards");
  await press("Verify shop.orders");
  await confirm("Verify");
  await see("301 rows checked, and all are in place");
}

try {
  await logIn();
  await tour("empty", {
    Overview: "No statement has run yet.",
    Servers: "primary",
    Shards: "Not created yet.",
    Statements: "No statement has run yet.",
    Plugins: "not created",
    Configuration: "Your edits show here.",
    Resharding: "No table is being moved.",
    SQL: "Configured, and not created yet",
  });
  for (const step of [createAndQuery, blockAndUnblock, setStatus, swapPlugin, configure, reshard]) await step();
  await tour("busy", { Shards: "dn2", Statements: MARKUP, Overview: "INSERT INTO orders" });
  await card("Latency").locator("path.line").first().waitFor({ state: "attached" });
  await press("Log out");
  await see("Log in as a user");
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(faults, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
