// Axes for parameters and metrics.

import { clipped, number, spelt } from "../format.js";

// Beyond this, the width of an axis overflows.
const LARGEST = 1e300;

export const extent = (values) =>
  values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);
const titled = (text) => ({ display: Boolean(text), text: clipped(text ?? "", 40) });

/** Powers of ten, and round numbers between them where there is room. */
function logTicks(scale) {
  const [first, last] = [Math.floor(Math.log10(scale.min)), Math.ceil(Math.log10(scale.max))];
  const decades = Math.log10(scale.max) - Math.log10(scale.min);
  const factors = decades > 3.2 ? [1] : decades > 1.8 ? [1, 3] : decades > 0.8 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 6, 8];
  const ticks = [];
  for (let power = first; power <= last; power += Math.ceil(decades / 7) || 1) {
    ticks.push(...factors.map((factor) => Number(`${factor}e${power}`)));
  }
  const inside = ticks.filter((value) => value >= scale.min && value <= scale.max);
  scale.ticks = (inside.length > 1 ? inside : [scale.min, scale.max]).map((value) => ({ value }));
}

export function numberScale({ log = false, whole = false, title, ...more } = {}) {
  const ticks = { maxTicksLimit: 8, maxRotation: 0, includeBounds: false, precision: whole ? 0 : undefined };
  return {
    type: log ? "logarithmic" : "linear",
    title: titled(title),
    border: { display: false },
    ticks: { ...ticks, callback: (value) => number(value, log ? 3 : 6) },
    afterBuildTicks: log ? logTicks : undefined,
    ...more,
  };
}

/** A scale from `low` to `high` with a little air, and `unit`, which places a number on it from 0 to 1. */
function spanning(low, high, options) {
  const [to, from] = options.log ? [Math.log, Math.exp] : [Number, Number];
  const width = to(high) - to(low);
  const air = 0.04 * (width || Math.abs(to(low)) || 1);
  const bounds = {
    min: from(to(low) - air) || (options.log ? low : 0),
    max: Math.min(from(to(high) + air), 2 * LARGEST),
  };
  return {
    scale: numberScale({ ...options, ...bounds }),
    unit: (value) => (width ? (to(value) - to(low)) / width : 0.5),
  };
}

/** `place` turns a value into a number on `scale`. The axis also covers `seen` values from before an edit. */
export function parameterAxis(parameter, seen = []) {
  if (parameter.values) {
    const values = [...new Set([...parameter.values, ...seen])].filter((value) => value !== undefined);
    const positions = new Map(values.map((value, index) => [value, index]));
    const every = Math.ceil(values.length / 24);
    const scale = numberScale({ min: -0.5, max: values.length - 0.5 });
    scale.afterBuildTicks = (built) =>
      (built.ticks = [...values.keys()].filter((i) => i % every === 0).map((value) => ({ value })));
    scale.ticks = { callback: (index) => clipped(spelt(values[index]), 14) };
    const ends = [values[0], values.at(-1)];
    return {
      scale,
      ends,
      place: (value) => positions.get(value),
      unit: (index) => (index + 0.5) / values.length,
      gap: 1,
    };
  }
  const { log, mean, std } = parameter;
  const given =
    parameter.type === "normal"
      ? [mean - 2 * std, mean + 2 * std].map(log ? Math.exp : Number)
      : [parameter.low, parameter.high];
  const ends = extent([...given, ...seen.filter((value) => typeof value === "number" && (!log || value > 0))]);
  const gap = !log && ends[1] - ends[0] <= 12 * parameter.step ? parameter.step : 0;
  const axis = spanning(ends[0] - gap / 3, ends[1] + gap / 3, { log, whole: parameter.type === "int" });
  return { ...axis, ends, place: (value) => value, gap };
}

/** The ways to scale these values, the most telling first. */
export function scalings(values) {
  const [low, high] = extent(values);
  if (!(low > 0) || !values.length) return ["zoomed", "full"];
  return high / low > 20 ? ["log", "zoomed", "full"] : ["zoomed", "full", "log"];
}

/** The most telling scaling that shows every value. */
export const unclipped = (values) => scalings(values).find((each) => each !== "zoomed");

/** "zoomed" leaves out the worst outliers, which `place` then puts on the edge. `sign` is 1 where lower is better. */
export function metricAxis(values, sign, scaling, title) {
  const log = scaling === "log";
  const losses = values
    .filter((value) => !log || value > 0)
    .map((value) => sign * Math.max(-LARGEST, Math.min(LARGEST, value)));
  losses.sort((a, b) => a - b);
  const fence = losses[0] + 3 * (losses[Math.floor(0.7 * losses.length)] - losses[0]);
  const hasOutliers = fence > losses[0] && losses.at(-1) - fence > fence - losses[0];
  const worst = scaling === "zoomed" && hasOutliers ? losses.findLast((loss) => loss <= fence) : losses.at(-1);
  const [low, high] = losses.length ? extent([sign * losses[0], sign * worst]) : [1, 1];
  return { ...spanning(low, high, { log, title }), place: (value) => Math.max(low, Math.min(high, value)) };
}
