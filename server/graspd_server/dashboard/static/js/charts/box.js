// GRASP at work: its phases, and its box along one parameter.

import { spelt } from "../format.js";
import { html, own } from "../lib.js";
import { useStudy } from "../live.js";
import { colour } from "../theme.js";
import { paramOf } from "../trials.js";
import { numberScale, parameterAxis } from "./axes.js";
import { Plot } from "./plot.js";

const trialScale = (notes) =>
  numberScale({ whole: true, title: "trial", min: 0, max: notes.at(-1).number + 1, grid: { display: false } });

export function PhaseChart({ notes }) {
  const build = () => {
    const phases = [...new Set(notes.map(({ note }) => note.phase))];
    const y = parameterAxis({ values: phases });
    const data = notes.map(({ number, note }) => ({
      x: number,
      y: y.place(note.phase),
      trial: number,
      phase: note.phase,
    }));
    const datasets = [
      { label: "phase", data, pointStyle: "rect", pointRadius: 5, borderWidth: 0, backgroundColor: colour("complete") },
    ];
    const describe = ({ trial, phase }) => `Trial ${trial}: ${phase}`;
    return { datasets, scales: { x: trialScale(notes), y: { ...y.scale, reverse: true } }, describe };
  };
  return html`<${Plot} label="The sampler's phase at each trial" size="strip" build=${build} deps=${[notes]} />`;
}

export function BoxChart({ name, notes }) {
  const { spec, points } = useStudy();
  const build = () => {
    const sides = notes.map(({ number, note }) => ({ number, ends: own(note.box ?? {}, name) }));
    const tried = points.filter((point) => paramOf(point, name) !== undefined);
    const y = parameterAxis(
      spec.space[name],
      tried.map((point) => paramOf(point, name)),
    );
    const side = (end) => ({
      label: ["low", "high"][end],
      data: sides.map(({ number, ends }) => ({ x: number, y: ends ? y.place(ends[end]) : null })),
      showLine: true,
      stepped: true,
      pointRadius: 0,
      pointHitRadius: 0,
      borderWidth: 1,
      borderColor: colour("best", 0.8),
      backgroundColor: colour("best", 0.22),
    });
    const data = tried.map((point) => ({
      x: point.number,
      y: y.place(paramOf(point, name)),
      trial: point.number,
      point,
    }));
    const marks = { label: "trials", data, pointRadius: 2, borderWidth: 0, backgroundColor: colour("complete", 0.7) };
    const describe = ({ point }) => point && `Trial ${point.number}: ${spelt(paramOf(point, name))}`;
    return {
      datasets: [marks, side(0), { ...side(1), fill: "-1" }],
      scales: { x: trialScale(notes), y: y.scale },
      describe,
    };
  };
  return html`<${Plot} label="The box along ${name}" size="short" build=${build} deps=${[name, notes, points]} />`;
}
