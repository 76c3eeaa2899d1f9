// What a trial counts as, for every chart and table.

import { own } from "./lib.js";

/** Its state, unless something more telling holds. Only a "complete" trial may be the best. */
export function kindOf(trial) {
  if (trial.excluded) return "excluded";
  if (trial.state !== "complete") return trial.state;
  if (trial.origin === "confirm") return "rerun";
  return trial.feasible ? "complete" : "infeasible";
}

export const metricOf = (trial, metric) => own(trial.metrics, metric) ?? null;
export const paramOf = (trial, name) => own(trial.params, name);

/** A value times this is lower when better. A constraint's metric counts as minimised. */
export const signOf = (spec, metric) =>
  spec.objective.find((each) => each.metric === metric)?.goal === "maximize" ? -1 : 1;

/** The objectives' metrics, then the constraints'. */
export function metricsOf(spec) {
  const constrained = spec.constraints.map((text) => text.replace(/\s*[<>]=?[^<>]*$/, "").trim());
  return [...new Set([...spec.objective.map(({ metric }) => metric), ...constrained])];
}

/** The trials that may be the best, best first. */
export function ranked({ spec, points }, metric = spec.objective[0].metric) {
  const sign = signOf(spec, metric);
  const eligible = points.filter((point) => kindOf(point) === "complete");
  return eligible.sort((a, b) => sign * (metricOf(a, metric) - metricOf(b, metric)) || a.number - b.number);
}

/** The best trial, or those on the Pareto front. */
export function winners({ info, spec, points, best }) {
  if (spec.objective.length === 1) return info.best ? [info.best] : [];
  const front = new Set(best.map(({ number }) => number));
  return ranked({ spec, points: points.filter(({ number }) => front.has(number)) });
}
