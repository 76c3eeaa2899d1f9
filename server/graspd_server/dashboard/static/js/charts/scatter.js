// Charts with a mark for each trial: the history, the Pareto front and slices.

import { clipped, number, spelt } from "../format.js";
import { html } from "../lib.js";
import { useStudy } from "../live.js";
import { colour } from "../theme.js";
import { kindOf, metricOf, paramOf, signOf, winners } from "../trials.js";
import { metricAxis, numberScale, parameterAxis, unclipped } from "./axes.js";
import { Plot } from "./plot.js";

// Each kind has its own shape as well as its own colour.
const MARKS = {
  complete: { label: "complete", pointStyle: "circle", fill: 0.55, borderWidth: 0 },
  infeasible: { label: "infeasible", pointStyle: "circle", fill: 0 },
  stopped: { label: "stopped early", pointStyle: "triangle", fill: 0 },
  rerun: { label: "rerun", pointStyle: "rectRot", fill: 0.8 },
  excluded: { label: "excluded", pointStyle: "cross", fill: 0 },
  beyond: { label: "off the scale", pointStyle: "rect", fill: 0.5, borderWidth: 0, tint: "muted" },
  failed: { label: "failed", pointStyle: "crossRot", fill: 0, yAxisID: "strip" },
};

/** Failures have no value, so they get a strip of their own above the chart. */
const strip = (trials) => ({
  axis: "y",
  stack: "y",
  stackWeight: trials.some((trial) => kindOf(trial) === "failed") ? 0.07 : 0.001,
  min: -1,
  max: 1,
  ticks: { display: false },
  grid: { display: false },
  border: { display: false },
});

/** The values that an axis has to cover. An excluded result is bogus, and must not stretch it. */
export function shownValues(points, metric) {
  const shown = points.filter(({ state, excluded }) => !excluded && (state === "complete" || state === "stopped"));
  return shown.map((point) => metricOf(point, metric)).filter((value) => value !== null);
}

function describe({ point, note }) {
  if (!point) return note;
  const pairs = (values) => Object.entries(values).map(([name, value]) => clipped(`${name} = ${spelt(value)}`, 60));
  return [
    `Trial ${point.number}, ${kindOf(point)}`,
    ...pairs(point.metrics).slice(0, 6),
    ...pairs(point.params).slice(0, 10),
  ];
}

/** One chart of `metric` against whatever `across(trial)` gives. `lines(y)` adds datasets that go on top. */
function scatter(study, { metric, scaling, xScale, across, lines = () => [], title, legend = true }) {
  const y = metricAxis(shownValues(study.points, metric), signOf(study.spec, metric), scaling, title);
  const trials = study.points.filter((point) => across(point) != null);
  const datum = (point) => {
    const value = metricOf(point, metric);
    const kind = kindOf(point);
    const place = kind === "failed" ? 0 : value === null ? null : y.place(value);
    const isBeyond = place !== value && kind !== "failed" && kind !== "excluded";
    return { x: across(point), y: place, kind: isBeyond ? "beyond" : kind, point, trial: point.number };
  };
  const byKind = Object.groupBy(
    trials.map(datum).filter((each) => each.y !== null),
    ({ kind }) => kind,
  );
  const pointRadius = trials.length > 500 ? 2.2 : trials.length > 100 ? 3 : 4;
  const marks = Object.entries(MARKS)
    .filter(([kind]) => byKind[kind])
    .map(([kind, { fill, tint = kind, ...look }]) => ({
      data: byKind[kind],
      pointRadius,
      borderWidth: 1.3,
      borderColor: colour(tint, 0.85),
      backgroundColor: colour(tint, fill),
      ...look,
    }));
  const best = winners(study)
    .filter((trial) => across(trial) != null)
    .map(datum);
  const confirmed = study.info.confirmation && !study.info.confirmation.identical;
  const label = study.spec.objective.length > 1 ? "Pareto front" : confirmed ? "confirmed winner" : "best";
  const crown = {
    label,
    data: best,
    pointRadius: best.length > 1 ? 4.5 : 6.5,
    order: -2,
    borderWidth: 1.5,
    borderColor: colour("card"),
    backgroundColor: colour("best"),
  };
  return {
    datasets: [
      ...marks,
      ...lines(y).map((line) => ({
        showLine: true,
        pointRadius: 0,
        pointHitRadius: 0,
        pointStyle: "line",
        order: -1,
        ...line,
      })),
      ...(best.length ? [crown] : []),
    ],
    scales: { x: xScale, y: { ...y.scale, stack: "y" }, strip: strip(trials) },
    describe,
    legend,
    options: { layout: { autoPadding: false, padding: { right: 8 } } },
  };
}

function useScatter(label, size, settings, deps) {
  const study = useStudy();
  const build = () => scatter(study, settings(study));
  const all = [study.points, study.best, study.info.best?.number, !study.info.confirmation, ...deps];
  return html`<${Plot} label=${label} size=${size} build=${build} deps=${all} />`;
}

export function HistoryChart({ metric, scaling }) {
  const settings = ({ spec, best, points }) => {
    const last = Math.max(1, ...points.map(({ number }) => number));
    const steps = best.length ? [...best, { ...best.at(-1), number: last }] : [];
    const line = (y) => ({
      label: "best so far",
      data: steps.map(({ number: x, value }) => ({ x, y: y.place(value), note: number(value) })),
      stepped: "before",
      borderWidth: 2,
      borderColor: colour("best"),
    });
    return {
      metric,
      scaling,
      title: metric,
      xScale: numberScale({
        whole: true,
        title: "trial",
        min: -0.01 * last,
        max: 1.01 * last,
        grid: { display: false },
      }),
      across: (point) => point.number,
      lines: (y) =>
        spec.objective.length === 1 && metric === spec.objective[0].metric && steps.length ? [line(y)] : [],
    };
  };
  return useScatter(`${metric} of each trial, and the best so far`, "", settings, [metric, scaling]);
}

export function FrontChart({ across, metric }) {
  const settings = ({ spec, points }) => {
    const scalingOf = (name) => unclipped(shownValues(points, name));
    const x = metricAxis(shownValues(points, across), signOf(spec, across), scalingOf(across), across);
    const place = (point) => (point.state === "complete" ? x.place(metricOf(point, across)) : null);
    return { metric, scaling: scalingOf(metric), title: metric, xScale: x.scale, across: place };
  };
  return useScatter(`${metric} against ${across}, with the Pareto front`, "", settings, [across, metric]);
}

export function SliceChart({ name, metric, scaling, effect }) {
  const settings = ({ spec, points, info }) => {
    const parameter = spec.space[name];
    const x = parameterAxis(
      parameter,
      points.map((point) => paramOf(point, name)),
    );
    // Equal values would hide one another.
    const jitter = ({ number }) => (number === info.best?.number ? 0 : (((number * 0.618034) % 1) - 0.5) * 0.4 * x.gap);
    const line = (y) => ({
      label: "expected",
      data: effect.values.map((value, i) => ({
        x: x.place(value),
        y: y.place(effect.means[i]),
        note: `expected: ${number(effect.means[i])}`,
      })),
      borderWidth: 2.5,
      borderColor: colour("text", 0.85),
      ...(parameter.type === "choice" && { showLine: false, pointRadius: 18 }),
    });
    return {
      metric,
      scaling,
      xScale: x.scale,
      across: (trial) => (paramOf(trial, name) === undefined ? null : x.place(paramOf(trial, name)) + jitter(trial)),
      lines: (y) => (effect ? [line(y)] : []),
      legend: false,
    };
  };
  return useScatter(`${metric} against ${name}`, "short", settings, [name, metric, scaling, effect]);
}
