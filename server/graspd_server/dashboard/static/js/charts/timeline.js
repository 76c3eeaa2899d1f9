// Attempts over time, in a lane for each slot of each worker.

import { clipped, clock, duration } from "../format.js";
import { html, useMemo } from "../lib.js";
import { colour } from "../theme.js";
import { extent, numberScale } from "./axes.js";
import { Plot } from "./plot.js";

const TINTS = { running: "running", complete: "complete", stopped: "stopped", failed: "failed", lost: "infeasible" };
const TICK_SECONDS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200, 86400];

/** Gives each attempt the first lane of its worker that is free. */
function layOut(trials) {
  const attempts = trials.flatMap(({ number, attempts }) => attempts.map((attempt) => ({ ...attempt, trial: number })));
  attempts.sort((a, b) => a.started_at - b.started_at);
  const byWorker = Map.groupBy(attempts, ({ worker, host }) => worker ?? host ?? "unnamed");
  const labels = [];
  for (const worker of [...byWorker.keys()].sort()) {
    const busyUntil = [];
    for (const attempt of byWorker.get(worker)) {
      const free = busyUntil.findIndex((until) => until <= attempt.started_at);
      const slot = free < 0 ? busyUntil.length : free;
      busyUntil[slot] = attempt.ended_at ?? Infinity;
      attempt.lane = labels.length + slot;
    }
    labels.push(...busyUntil.map((_, slot) => (slot ? "" : worker)));
  }
  return { attempts, labels };
}

function timeScale(from, to) {
  const step = TICK_SECONDS.find((seconds) => 7 * seconds >= to - from) ?? 86400 * Math.ceil((to - from) / 7 / 86400);
  const style = {
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
    ...(step < 60 && { second: "2-digit" }),
    ...(to - from > 86400 && { month: "short", day: "numeric" }),
  };
  const scale = numberScale({ min: from, max: Math.max(to, from + 0.001) });
  scale.ticks = {
    ...scale.ticks,
    stepSize: step,
    maxTicksLimit: undefined,
    callback: (time) => new Date(1000 * time).toLocaleString(undefined, style),
  };
  return scale;
}

export function TimelineChart({ trials, now }) {
  const { attempts, labels } = useMemo(() => layOut(trials), [trials]);
  const [from, to] = extent(attempts.flatMap(({ started_at, ended_at }) => [started_at, ended_at ?? now]));
  const lanePixels = Math.max(4, Math.min(26, 600 / labels.length));
  const build = () => {
    const datasets = Object.entries(Object.groupBy(attempts, ({ state }) => state)).map(([state, members]) => ({
      label: state,
      data: members.map((each) => ({
        x: [each.started_at, each.ended_at ?? now],
        y: each.lane,
        trial: each.trial,
        each,
      })),
      backgroundColor: colour(TINTS[state] ?? "cancelled", 0.85),
      borderColor: colour("card"),
      borderWidth: { right: attempts.length < 100 * labels.length ? 0.6 : 0 },
      borderSkipped: false,
      barThickness: 0.75 * lanePixels,
      minBarLength: 2,
      grouped: false,
    }));
    const y = {
      type: "linear",
      reverse: true,
      offset: false,
      min: -0.5,
      max: labels.length - 0.5,
      grid: { display: false },
    };
    y.afterBuildTicks = (built) =>
      (built.ticks = [...labels.keys()].filter((lane) => labels[lane]).map((value) => ({ value })));
    y.ticks = { callback: (lane) => clipped(labels[lane] ?? "", 22) };
    const describe = ({ trial, x, each }) => [
      `Trial ${trial}, ${each.state}`,
      `${duration(x[1] - x[0])}, from ${clock(x[0])}`,
    ];
    return { datasets, scales: { x: timeScale(from, to), y }, describe, legend: true, options: { indexAxis: "y" } };
  };
  const style = { height: `${80 + lanePixels * labels.length}px` };
  const label = "When each worker ran which trial";
  return html`<${Plot} type="bar" label=${label} style=${style} build=${build} deps=${[attempts, to]} />`;
}
