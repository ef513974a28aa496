// Writes figures. The proxy sends most of them as text.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const known = (format) => (value) => (value === null || value === undefined || value === "" ? "–" : format(+value));

export const count = known(whole.format);
export const compact = known(short.format);

const UNITS = [
  [86_400_000, "d"],
  [3_600_000, "h"],
  [60_000, "min"],
  [1000, "s"],
];

export const duration = known((ms) => {
  if (ms < 60_000) return ms < 999.5 ? `${+ms.toPrecision(3)} ms` : `${+(ms / 1000).toPrecision(3)} s`;
  const [[large, largeUnit], [small, smallUnit]] = UNITS.filter(([size]) => size <= ms);
  return `${Math.floor(ms / large)} ${largeUnit} ${Math.floor((ms % large) / small)} ${smallUnit}`;
});

export const seconds = known((value) => duration(value * 1000));
export const plural = (number, noun) => `${count(number)} ${noun}${+number === 1 ? "" : "s"}`;
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const fullName = ({ schema, name }) => `${schema}.${name}`;
export const sum = (items, field) => items.reduce((total, item) => total + +item[field], 0);

/** In the browser's zone. */
export function moment(text) {
  const time = new Date(text);
  return isNaN(time) ? text : time.toLocaleString("sv-SE");
}
