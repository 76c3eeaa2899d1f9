// Learning curves.

import { number } from "../format.js";
import { html } from "../lib.js";
import { useStudy } from "../live.js";
import { colour } from "../theme.js";
import { signOf } from "../trials.js";
import { metricAxis, numberScale } from "./axes.js";
import { Plot } from "./plot.js";

// Labels, and how strongly each kind is drawn. Earlier kinds lie on top.
const LOOKS = {
  best: ["best", 1, 3],
  running: ["running", 0.95, 2],
  complete: ["complete", 0.45, 1.3],
  failed: ["failed", 0.6, 1.3],
  stopped: ["stopped early", 0.55, 1.2],
  excluded: ["excluded", 0.5, 1],
  cancelled: ["cancelled", 0.5, 1],
  queued: ["queued again", 0.5, 1],
};

/** `curves` are `{number, state, excluded, steps, values}`. Those of one kind share a dataset, with gaps between. */
export function CurvesChart({ curves, metric, scaling, size, legend = true }) {
  const { spec, info } = useStudy();
  const build = () => {
    const y = metricAxis(
      curves.flatMap(({ values }) => values),
      signOf(spec, metric),
      scaling,
      metric,
    );
    const kindOf = ({ number, excluded, state }) =>
      number === info.best?.number ? "best" : excluded ? "excluded" : state;
    const byKind = Object.groupBy(curves, kindOf);
    const data = ({ number, steps, values }) => [
      ...steps.map((x, i) => ({ x, y: values[i], trial: number })),
      { x: steps.at(-1), y: null },
    ];
    const datasets = Object.entries(LOOKS)
      .filter(([kind]) => byKind[kind])
      .map(([kind, [label, opacity, borderWidth]]) => {
        const points = byKind[kind].flatMap(data);
        const pointRadius = points.map((_, index) => (points[index + 1]?.y === null ? 2.5 : 0));
        const tint = colour(kind, opacity);
        return {
          label,
          data: points,
          showLine: true,
          borderWidth,
          borderColor: tint,
          backgroundColor: tint,
          pointRadius,
        };
      });
    const describe = ({ trial, x, y }) => `Trial ${trial}, step ${x}: ${number(y)}`;
    return {
      datasets,
      scales: { x: numberScale({ whole: true, title: "step", bounds: "data" }), y: y.scale },
      describe,
      legend,
    };
  };
  const deps = [curves, scaling, info.best?.number];
  return html`<${Plot} label="${metric} by step" size=${size} build=${build} deps=${deps} />`;
}
