// Small parts that the views share.

import { call, studyPath } from "./api.js";
import { count, duration, number, spelt } from "./format.js";
import { html, useState } from "./lib.js";
import { useStudy } from "./live.js";
import { linkTo, setQuery } from "./route.js";
import { kindOf, metricOf, metricsOf, paramOf } from "./trials.js";

export const STATES = ["complete", "stopped", "failed", "cancelled", "running", "queued"];

export function Card({ title, tools, area = "", children }) {
  return html`<section class="card ${area}" aria-label=${title}>
    <header><h2>${title}</h2><div class="tools">${tools}</div></header>
    ${children}
  </section>`;
}

export const Note = ({ children }) => html`<p class="note">${children}</p>`;
export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;
export const Badge = ({ kind }) => html`<span class="badge ${kind}">${kind}</span>`;
export const Problem = ({ error }) => error && html`<p class="problem" role="alert">${error.message}</p>`;

/** Stands in for a panel until its data has come. */
export const Pending = ({ error }) =>
  error ? html`<${Problem} error=${error} />` : html`<p class="note" aria-busy="true">Loading…</p>`;

export function TrialLink({ number, children }) {
  return html`<a href=${linkTo(useStudy().name, `trials/${number}`)}>${children ?? `trial ${number}`}</a>`;
}

export function Stat({ label, value, children }) {
  return html`<div class="stat"><dt>${label}</dt><dd><strong>${value}</strong><small>${children}</small></dd></div>`;
}

/** Chooses one key of the URL's query. */
export function Choice({ label, name, value, options }) {
  if (options.length < 2) return null;
  const choose = (event) => setQuery({ [name]: event.target.value, cursor: null });
  return html`<label class="choice">
    <span>${label}</span>
    <select value=${value} onChange=${choose}>
      ${options.map((option) => html`<option value=${option}>${option || "all"}</option>`)}
    </select>
  </label>`;
}

/** The option that the URL's query names, or else the first. */
export const chosen = (value, options) => (options.includes(value) ? value : options[0]);

export function Progress({ info: { counts, spent, spec } }) {
  const states = STATES.filter((state) => counts[state]);
  const left = Math.max(0, (spec.max_trials ?? 0) - spent);
  const label = states.map((state) => `${count(counts[state])} ${state}`).join(", ") || "no trials";
  return html`<div class="progress" role="img" aria-label=${label} title=${label}>
    ${states.map((state) => html`<span class=${state} style=${{ flexGrow: counts[state] }} />`)}
    <span style=${{ flexGrow: left }} />
  </div>`;
}

export function Copy({ text, label = "Copy" }) {
  const [copied, setCopied] = useState(false);
  // Browsers allow it only on HTTPS and localhost.
  if (!navigator.clipboard) return null;
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  return html`<button class="small" onClick=${copy}>${copied ? "Copied" : label}</button>`;
}

/** A button for admins that posts to a route of the study. With `confirm`, it asks first. */
export function Action({ route, confirm: question, children }) {
  const { name, isAdmin, afterAction } = useStudy();
  const act = () =>
    (!question || confirm(question)) && call("POST", studyPath(name, route)).then(() => afterAction(), afterAction);
  return isAdmin && html`<button onClick=${act}>${children}</button>`;
}

/** `columns` are `{title, cell(row), numeric, sort}`. It scrolls sideways, also by keyboard. */
export function Table({ label, columns, rows, capped }) {
  const align = (column) => (column.numeric ? "numeric" : undefined);
  const cell = (column, row) => html`<td class=${align(column)}>${column.cell(row)}</td>`;
  return html`<div class=${capped ? "scroll capped" : "scroll"} tabindex="0" role="group" aria-label=${label}>
    <table>
      <thead>
        <tr>${columns.map((each) => html`<th class=${align(each)} aria-sort=${each.sort}>${each.title}</th>`)}</tr>
      </thead>
      <tbody>
        ${rows.map((row) => html`<tr key=${row.number ?? row.name}>${columns.map((each) => cell(each, row))}</tr>`)}
      </tbody>
    </table>
  </div>`;
}

/** The columns of a table of trials. `field` is what the coordinator sorts one by. */
export function trialColumns({ spec, info }) {
  const star = html` <span class="star" title="best">★</span>`;
  const name = ({ number }) =>
    html`<${TrialLink} number=${number}>${number}<//>${number === info.best?.number && star}`;
  const result = (metric) => (trial) => {
    const value = number(metricOf(trial, metric), 5);
    return trial.state === "complete" ? value : html`<span class="partial" title="not a final result">${value}</span>`;
  };
  return [
    { title: "trial", field: "number", cell: name },
    { title: "state", field: "state", cell: (trial) => html`<${Badge} kind=${kindOf(trial)} />` },
    ...metricsOf(spec).map((metric) => ({
      title: metric,
      field: `metrics.${metric}`,
      numeric: true,
      cell: result(metric),
    })),
    ...Object.keys(spec.space).map((param) => ({
      title: param,
      field: `params.${param}`,
      numeric: true,
      cell: (trial) => spelt(paramOf(trial, param)),
    })),
  ];
}

export const timeRun = (attempt, now) => attempt && duration((attempt.ended_at ?? now) - attempt.started_at);
