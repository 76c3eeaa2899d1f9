// Numbers, values and times as text.

export function number(value, digits = 4) {
  if (value == null) return "–";
  if (Number.isInteger(value) && Math.abs(value) < 1e9) return String(value);
  const size = Math.abs(value);
  if (size >= 1e6 || size < 1e-3) return Number(value.toPrecision(digits)).toExponential().replace("e+", "e");
  return String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

/** A parameter's value. An inactive parameter has none. */
export function spelt(value, digits) {
  if (value === undefined) return "–";
  return typeof value === "number" ? number(value, digits) : String(value);
}

export const count = (value) => value.toLocaleString("en");
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => (share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
export const clipped = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 1) return `${Math.round(Math.max(0, 1000 * seconds))} ms`;
  const whole = Math.round(seconds);
  const two = (large, small, names) =>
    `${Math.floor(whole / large)} ${names[0]} ${Math.floor((whole % large) / small)} ${names[1]}`;
  if (whole >= 86400) return two(86400, 3600, ["d", "h"]);
  if (whole >= 3600) return two(3600, 60, ["h", "min"]);
  return whole >= 60 ? two(60, 1, ["min", "s"]) : `${whole} s`;
}

export const ago = (time, now) => (time == null ? "–" : now - time < 2 ? "just now" : `${duration(now - time)} ago`);
export const clock = (time) =>
  new Date(1000 * time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
