// How the parameters bear on the result.

import { scalings } from "../charts/axes.js";
import { isBrushed, parallelAxes, ParallelChart } from "../charts/parallel.js";
import { shownValues, SliceChart } from "../charts/scatter.js";
import { count, percent, plural } from "../format.js";
import { html, useMemo, useState } from "../lib.js";
import { useRouteData } from "../live.js";
import { withQuery } from "../route.js";
import { metricsOf, ranked } from "../trials.js";
import { Card, Choice, chosen, Empty, Note, Pending, Table, trialColumns } from "../ui.js";

const SHOWN = 12;
// Below this R², the model has found nothing to tell from noise.
const LEAST_FIT = 0.1;
const FAIR_FIT = 0.5;

const isSound = (estimate) => estimate?.parameters.length > 0 && estimate.fit >= LEAST_FIT;

export function Shares({ importance, most }) {
  const { parameters, trials, needed, metric, fit, scale } = importance;
  if (trials < needed)
    return html`<${Empty}>This takes ${needed} results, and there ${trials === 1 ? "is" : "are"} ${trials}.<//>`;
  if (!isSound(importance))
    return html`<${Empty}>No parameter explains ${metric} in these ${count(trials)} results.<//>`;
  const row = ({ parameter, importance: share }) => html`<div>
    <dt>${parameter}</dt>
    <dd><span class="bar" style=${{ width: `${(100 * share) / parameters[0].importance}%` }} /></dd>
    <dd class="value">${percent(share)}</dd>
  </div>`;
  const measure = scale === "compressed" ? `${metric} (outliers pulled in)` : metric;
  return html`<dl class="shares">${parameters.slice(0, most).map(row)}</dl>
    <${Note}>
      ${parameters.length > most && `${parameters.length - most} more matter less. `}
      Share of the variation in ${measure}, from ${count(trials)} trials.
      ${" "}The model explains ${percent(fit)} of it on unseen trials${fit < FAIR_FIT && ", so take this as a guess"}.
    <//>`;
}

function Parallel({ study, names, metric, scaling }) {
  const [brushes, setBrushes] = useState({});
  const trials = useMemo(() => ranked(study, metric), [study.points, metric]);
  const axes = useMemo(
    () => parallelAxes(study, trials, names, metric, scaling),
    [trials, JSON.stringify(names), scaling],
  );
  if (!trials.length) return null;
  const matching = trials.filter((trial) => isBrushed(trial, axes, brushes));
  const isFiltered = Object.values(brushes).some(Boolean);
  const tools =
    isFiltered &&
    html`<span class="note">${plural(matching.length, "trial")} selected</span>
    <button class="small" onClick=${() => setBrushes({})}>Clear</button>`;
  const brush = (key, range) => setBrushes({ ...brushes, [key]: range });
  return html`<${Card} title="Parallel coordinates" tools=${tools}>
    <${Note}>The best trial is amber and the best tenth blue. Drag along an axis to select trials.<//>
    <${ParallelChart} trials=${trials} axes=${axes} brushes=${brushes} onBrush=${brush} />
    ${isFiltered && html`<${Table} label="Selection" columns=${trialColumns(study)} rows=${matching.slice(0, 5)} />`}
  <//>`;
}

export function Parameters({ study, route: { query } }) {
  const { spec, points } = study;
  const metric = chosen(query.metric, metricsOf(spec));
  const { data: importance, error } = useRouteData("importance", { metric }, { ages: true });
  const { data: effects } = useRouteData("effects", { metric }, { ages: true });
  const values = shownValues(points, metric);
  if (!values.length) return html`<${Card} title="Effects"><${Empty}>No results yet.<//><//>`;
  if (!importance) return html`<${Pending} error=${error} />`;

  const scaling = chosen(query.scale, scalings(values));
  const shares = new Map(
    isSound(importance) ? importance.parameters.map((each) => [each.parameter, each.importance]) : [],
  );
  // By whole percent, so that near ties do not swap places at every refresh.
  const weight = (name) => Math.round(100 * (shares.get(name) ?? 0));
  const all = Object.keys(spec.space).sort((a, b) => weight(b) - weight(a));
  const names = query.all ? all : all.slice(0, SHOWN);
  const effectOf = (name) =>
    isSound(effects) && effects.metric === metric ? effects.parameters.find((each) => each.parameter === name) : null;
  const tools = html`<${Choice} label="Metric" name="metric" value=${metric} options=${metricsOf(spec)} />
    <${Choice} label="Scale" name="scale" value=${scaling} options=${scalings(values)} />`;
  const slice = (name) => html`<figure key=${name}>
    <figcaption>
      <strong>${name}</strong>
      ${shares.has(name) && html`<span class="note">${percent(shares.get(name))} of the variation</span>`}
    </figcaption>
    <${SliceChart} name=${name} metric=${metric} scaling=${scaling} effect=${effectOf(name)} />
  </figure>`;
  return html`<div class="grid">
    <${Card} title="Effects" tools=${tools}>
      <${Note}>
        ${metric} against each parameter. Amber is the best trial, triangles were stopped early and crosses failed.
        ${" "}The line is what a model expects when only that parameter changes.
      <//>
      <div class="panels">${names.map(slice)}</div>
      ${names.length < all.length && html`<a href=${withQuery({ all: 1 })}>Show all ${all.length} parameters</a>`}
    <//>
    <${Parallel} key=${metric} study=${study} names=${names} metric=${metric} scaling=${scaling} />
  </div>`;
}
