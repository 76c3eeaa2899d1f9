// Parallel coordinates. Chart.js draws an axis for each column; the lines and the brushes are drawn here.

import { clipped } from "../format.js";
import { html, useRef } from "../lib.js";
import { colour } from "../theme.js";
import { metricOf, paramOf, signOf } from "../trials.js";
import { metricAxis, parameterAxis } from "./axes.js";
import { Plot } from "./plot.js";

const COLUMN_PIXELS = 95;
const INACTIVE_PIXELS = 18;
const LEADING_SHARE = 0.1;

/** An axis for each parameter and one for the metric. `at(trial)` is undefined where a parameter is inactive. */
export function parallelAxes({ spec }, trials, names, metric, scaling) {
  const axes = names.map((name) => {
    const axis = parameterAxis(
      spec.space[name],
      trials.map((trial) => paramOf(trial, name)),
    );
    return { key: `params.${name}`, name, scale: axis.scale, at: (trial) => axis.place(paramOf(trial, name)) };
  });
  const result = metricAxis(
    trials.map((trial) => metricOf(trial, metric)),
    signOf(spec, metric),
    scaling,
  );
  return [
    ...axes,
    {
      key: `metrics.${metric}`,
      name: metric,
      scale: result.scale,
      at: (trial) => result.place(metricOf(trial, metric)),
    },
  ];
}

/** `brushes` maps an axis's key to the lowest and highest number on it. */
export const isBrushed = (trial, axes, brushes) =>
  axes.every(({ key, at }) => !brushes[key] || (brushes[key][0] <= at(trial) && at(trial) <= brushes[key][1]));

function draw({ ctx, scales, chartArea }, { trials, axes, brushes }) {
  const x = (index) => scales.x.getPixelForValue(index);
  const y = (index, value) =>
    value === undefined ? chartArea.bottom + INACTIVE_PIXELS : scales[`y${index}`].getPixelForValue(value);
  const matching = trials.filter((trial) => isBrushed(trial, axes, brushes));
  const leading = Math.ceil(LEADING_SHARE * matching.length);
  const faint = Math.min(0.5, 4 / Math.sqrt(matching.length * 3));
  const layers = [
    [matching.length < trials.length ? trials : [], colour("muted", 0.05), 1],
    [matching.slice(leading), colour("muted", faint), 1],
    [matching.slice(1, leading), colour("complete", Math.min(0.9, 4 * faint)), 1.3],
    [matching.slice(0, 1), colour("best"), 3],
  ];
  ctx.save();
  for (const [members, stroke, width] of layers) {
    Object.assign(ctx, { strokeStyle: stroke, lineWidth: width, lineJoin: "round" });
    for (const trial of members) {
      ctx.beginPath();
      axes.forEach(({ at }, index) => ctx.lineTo(x(index), y(index, at(trial))));
      ctx.stroke();
    }
  }
  ctx.textAlign = "center";
  ctx.font = `12px ${Chart.defaults.font.family}`;
  axes.forEach(({ key, at }, index) => {
    ctx.fillStyle = colour("muted");
    if (trials.some((trial) => at(trial) === undefined)) ctx.fillText("inactive", x(index), y(index) + 14);
    ctx.fillStyle = colour("best", 0.35);
    if (brushes[key])
      ctx.fillRect(x(index) - 8, y(index, brushes[key][1]), 16, y(index, brushes[key][0]) - y(index, brushes[key][1]));
  });
  ctx.restore();
}

/** `trials` come best first. Dragging along an axis calls `onBrush(key, range)`, and a click clears the range. */
export function ParallelChart({ trials, axes, brushes, onBrush }) {
  const shown = useRef();
  const drag = useRef();
  shown.current = { trials, axes, brushes };
  const plugins = [{ id: "lines", beforeDraw: (chart) => draw(chart, shown.current) }];
  const build = () => {
    const names = {
      callback: (index) => clipped(axes[index]?.name ?? "", 16),
      color: colour("text"),
      font: { weight: 600 },
      autoSkip: false,
      maxRotation: 0,
    };
    const x = {
      position: "top",
      min: -0.5,
      max: axes.length - 0.75,
      ticks: names,
      grid: { display: false },
      border: { display: false },
    };
    x.afterBuildTicks = (built) => (built.ticks = axes.map((_, value) => ({ value })));
    const columns = axes.map(({ scale }, index) => {
      const ticks = {
        ...scale.ticks,
        z: 1,
        color: colour("text"),
        textStrokeColor: colour("card"),
        textStrokeWidth: 4,
      };
      return [
        `y${index}`,
        {
          ...scale,
          axis: "y",
          position: { x: index },
          ticks,
          grid: { display: false },
          border: { color: colour("muted"), z: 1 },
        },
      ];
    });
    const options = { events: [], layout: { padding: { bottom: 2 * INACTIVE_PIXELS } } };
    return { datasets: [], scales: { x, ...Object.fromEntries(columns) }, options };
  };
  const start = ({ target, offsetX, offsetY, pointerId }) => {
    const { scales } = Chart.getChart(target);
    const index = Math.max(0, Math.min(axes.length - 1, Math.round(scales.x.getValueForPixel(offsetX))));
    drag.current = { key: axes[index].key, scale: scales[`y${index}`], from: offsetY };
    target.setPointerCapture(pointerId);
  };
  const move = ({ offsetY }) => {
    if (!drag.current) return;
    const { key, scale, from } = drag.current;
    const range = [Math.max(from, offsetY), Math.min(from, offsetY)].map((pixel) => scale.getValueForPixel(pixel));
    onBrush(key, Math.abs(offsetY - from) < 4 ? null : range);
  };
  const stop = () => (drag.current = null);
  return html`<div class="scroll" tabindex="0" role="group" aria-label="Parallel coordinates">
    <${Plot}
      label="A line for each trial, through its parameters to its result"
      size="tall brushable"
      style=${{ minWidth: `${COLUMN_PIXELS * axes.length}px` }}
      build=${build}
      deps=${[axes, brushes]}
      plugins=${plugins}
      onPointerDown=${start}
      onPointerMove=${move}
      onPointerUp=${move}
      onLostPointerCapture=${stop}
    />
  </div>`;
}
