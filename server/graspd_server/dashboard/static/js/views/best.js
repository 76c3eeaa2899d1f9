// The best trial, and where in each range it and the runners-up lie.

import { parameterAxis } from "../charts/axes.js";
import { count, number, percent, spelt } from "../format.js";
import { html } from "../lib.js";
import { useStudy } from "../live.js";
import { metricOf, paramOf, ranked, signOf } from "../trials.js";
import { Badge, Card, Copy, Empty, Note, TrialLink } from "../ui.js";

const LEADERS = 10;

function Range({ name, trial, leaders }) {
  const parameter = useStudy().spec.space[name];
  const values = [trial, ...leaders].map((each) => paramOf(each, name));
  if (parameter.type === "choice") {
    const alike = values.slice(1).filter((value) => value === values[0]).length;
    return html`<span class="note">${leaders.length > 1 && `in ${alike} of the top ${leaders.length}`}</span>`;
  }
  const { place, unit, ends } = parameterAxis(parameter, values);
  const at = (value) => ({ left: `${100 * unit(place(value))}%` });
  return html`<span class="range">
    <small>${spelt(ends[0], 2)}</small>
    <span class="track">
      ${values.slice(1).map((value) => value !== undefined && html`<i style=${at(value)} />`)}
      <i class="own" style=${at(values[0])} />
    </span>
    <small>${spelt(ends[1], 2)}</small>
  </span>`;
}

export function Params({ trial }) {
  const study = useStudy();
  const leaders = ranked(study).slice(0, LEADERS);
  const row = ([name, value]) => html`<div>
    <dt>${name}</dt>
    <dd class="value" title=${String(value)}>${spelt(value)}</dd>
    <dd><${Range} name=${name} trial=${trial} leaders=${leaders} /></dd>
  </div>`;
  return html`<dl class="params">${Object.entries(trial.params).map(row)}</dl>
    ${leaders.length > 1 && html`<${Note}>Large dot: this trial. Small dots: the top ${leaders.length}.<//>`}`;
}

export const CopyParams = ({ trial }) => html`<${Copy} label="Copy as JSON" text=${JSON.stringify(trial.params)} />`;

function Confirmed({ confirmation: { level, value, gain, within_noise, identical, reruns, unsound } }) {
  const interval = ({ low, high }) => `${number(low)} to ${number(high)}`;
  const verdict = within_noise && html`, <strong>within noise</strong>`;
  const standing = identical
    ? html`<strong>Every rerun gave this value.</strong> If the program fixes its seed, it may be luck.`
    : html`<${Badge} kind="confirmed" /> Mean on fresh seeds; ${percent(level)} interval ${interval(value)}.`;
  const bounds = gain && !identical && ` (${interval(gain)})`;
  return html`<p>${standing}</p>
    ${unsound > 0 && html`<p><strong>${unsound} of its ${reruns} reruns failed or broke a constraint.</strong></p>`}
    ${gain && html`<p>Gain over the baseline: ${number(gain.mean)}${bounds}${verdict}.</p>`}`;
}

function Standing({ study: { info, spec, points, total } }) {
  const { metric } = spec.objective[0];
  const baseline = points.find(
    ({ origin, state, excluded }) => origin === "default" && state === "complete" && !excluded,
  );
  const before = baseline && metricOf(baseline, metric);
  const gain = signOf(spec, metric) * (before - info.best.value);
  const isFraction = before * info.best.value > 0;
  const amount = isFraction ? percent(gain / Math.abs(before)) : number(gain);
  const since = total - info.best.number - 1;
  if (spec.confirm && info.state === "done") {
    return html`<p><strong>Not confirmed</strong>: no finalist has enough complete and feasible reruns.</p>`;
  }
  return html`<p class="note">
    ${info.best.origin === "import" && "Imported, not measured here. "}
    ${gain > 0 && `${amount} better than the baseline's ${number(before)}. `}
    ${since > 1 && `${count(since)} later trials have not beaten it.`}
  </p>`;
}

export function Best({ study }) {
  const { best, confirmation, counts } = study.info;
  if (!best) {
    const why = counts.complete ? "No complete trial is both feasible and included." : "No trial is complete yet.";
    return html`<${Card} title="What is best?" area="side"><${Empty}>${why}<//><//>`;
  }
  return html`<${Card} title="What is best?" area="side" tools=${html`<${CopyParams} trial=${best} />`}>
    <p class="headline">
      <strong>${number(confirmation?.value.mean ?? best.value, 5)}</strong>
      <span>${study.spec.objective[0].metric}, by <${TrialLink} number=${best.number} /></span>
    </p>
    ${confirmation ? html`<${Confirmed} confirmation=${confirmation} />` : html`<${Standing} study=${study} />`}
    <${Params} trial=${best} />
  <//>`;
}
