// A Chart.js chart as a component.

import { html, useLayoutEffect, useRef } from "../lib.js";
import { useStudy } from "../live.js";
import { linkTo } from "../route.js";
import { colour, useTheme } from "../theme.js";

function applyTheme() {
  Chart.defaults.color = colour("muted");
  Chart.defaults.borderColor = colour("grid");
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
}

/** The same objects as before wherever the label is the same, so that what the user has hidden stays hidden. */
function reuse(before, datasets) {
  return datasets.map((dataset) => Object.assign(before.find(({ label }) => label === dataset.label) ?? {}, dataset));
}

/**
 * `build()` gives `{datasets, scales, describe(datum), legend, options}`, and runs again when `deps` change.
 * A datum with a `trial` number leads to that trial. `label` says what the chart shows, to those who cannot see it.
 */
export function Plot({ label, build, deps, type = "scatter", plugins = [], size = "", style, ...handlers }) {
  const { name } = useStudy();
  const theme = useTheme();
  const canvas = useRef();
  const chart = useRef();
  useLayoutEffect(() => () => chart.current?.destroy(), []);
  useLayoutEffect(() => {
    applyTheme();
    const { datasets, scales, describe, legend = false, options: more } = build();
    const trialOf = ([hit]) => hit && chart.current.data.datasets[hit.datasetIndex].data[hit.index]?.trial;
    const options = {
      animation: false,
      maintainAspectRatio: false,
      scales,
      interaction: { mode: "nearest", intersect: true },
      elements: { point: { hitRadius: 4 } },
      onHover: (_, hits) => (canvas.current.style.cursor = trialOf(hits) === undefined ? "" : "pointer"),
      onClick: (_, hits) => trialOf(hits) !== undefined && location.assign(linkTo(name, `trials/${trialOf(hits)}`)),
      plugins: {
        legend: {
          display: legend,
          position: "bottom",
          labels: {
            usePointStyle: true,
            boxHeight: 7,
            padding: 14,
            sort: (a, b) => a.datasetIndex - b.datasetIndex,
          },
        },
        tooltip: {
          displayColors: false,
          filter: (_, index) => index === 0,
          callbacks: { title: () => "", label: ({ raw }) => describe(raw) },
        },
      },
      ...more,
    };
    if (!chart.current) {
      chart.current = new Chart(canvas.current, { type, data: { datasets }, options, plugins });
    } else {
      chart.current.data.datasets = reuse(chart.current.data.datasets, datasets);
      chart.current.options = options;
      chart.current.update();
    }
  }, [theme, ...deps]);
  return html`<div class="plot ${size}" style=${style}>
    <canvas ref=${canvas} role="img" aria-label=${label} ...${handlers} />
  </div>`;
}
