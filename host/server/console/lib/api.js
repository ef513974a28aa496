// Calls the proxy.

const TOKEN = "shardcat-token";
const logins = new EventTarget();

export const isLoggedIn = () => localStorage.getItem(TOKEN) !== null;
export const onLoginChange = (listener) => logins.addEventListener("change", listener);

function setToken(token) {
  if (token) localStorage.setItem(TOKEN, token);
  else localStorage.removeItem(TOKEN);
  logins.dispatchEvent(new Event("change"));
}

export async function logIn(user, password) {
  setToken((await call("login", { user, password })).token);
}

export async function logOut() {
  await call("logout").finally(() => setToken(null));
}

export async function call(name, body = {}, signal = undefined) {
  const headers = { "content-type": "application/json", "x-shardcat-token": localStorage.getItem(TOKEN) ?? "" };
  const request = { method: "POST", headers, body: JSON.stringify(body), signal };
  const response = await fetch(`api/${name}`, request).catch((cause) => {
    throw signal?.aborted ? cause : new Error("The proxy does not answer.", { cause });
  });
  if (response.ok) return response.json();
  if (response.status === 401) setToken(null);
  throw new Error((await response.text()).trim());
}

/** A piece of a statement in which every value is already quoted. */
class Piece {
  constructor(text) {
    this.text = text;
  }
}

function quote(value) {
  if (value instanceof Piece) return value.text;
  if (typeof value === "number") return String(value);
  if (Array.isArray(value)) return value.map(quote).join(", ");
  return `'${value.replace(/[\\']/g, "\\$&")}'`;
}

/** A template tag. Strings become literals, and arrays become lists. */
export const piece = (parts, ...values) => new Piece(String.raw({ raw: parts }, ...values.map(quote)));
export const optional = (isWanted, make) => (isWanted ? make() : piece``);
export const bytes = (hex) => piece`x${hex}`;
export const tableName = ({ schema, name }) => piece`${schema}.${name}`;

/** A template tag that runs an admin statement, and gives its rows as objects. */
export async function admin(parts, ...values) {
  const { columns, rows } = await call("admin", { statement: piece(parts, ...values).text });
  return rows.map((row) => Object.fromEntries(columns.map((column, at) => [column, row[at]])));
}
