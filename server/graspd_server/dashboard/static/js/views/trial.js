// One trial: its result, params, curves, attempts and log.

import { unclipped } from "../charts/axes.js";
import { CurvesChart } from "../charts/curves.js";
import { clock, number } from "../format.js";
import { html, useMemo } from "../lib.js";
import { useNow, useRouteData } from "../live.js";
import { kindOf, metricOf } from "../trials.js";
import { Action, Badge, Card, Note, Pending, Stat, Table, timeRun } from "../ui.js";
import { CopyParams, Params } from "./best.js";

const MOST_STEPS = 1000;
const MOST_CURVES = 12;

function Actions({ trial: { number, state, excluded, origin } }) {
  const action = (verb, label, confirm) =>
    html`<${Action} route="trials/${number}/${verb}" confirm=${confirm}>${label}<//>`;
  if (state === "running" || state === "queued") return action("cancel", "Cancel", `Cancel trial ${number}?`);
  return html`${(state === "failed" || state === "cancelled") && origin !== "import" && action("retry", "Retry")}
  ${excluded ? action("restore", "Restore") : action("exclude", "Exclude")}`;
}

function curvesOf(trial) {
  const metrics = [...new Set(trial.steps.flatMap((step) => Object.keys(step.metrics)))].slice(0, MOST_CURVES);
  return metrics.map((metric) => {
    const all = trial.steps.filter((step) => metricOf(step, metric) !== null);
    const steps = all.filter((_, i) => i % Math.ceil(all.length / MOST_STEPS) === 0 || i === all.length - 1);
    return [
      metric,
      [{ ...trial, steps: steps.map(({ step }) => step), values: steps.map((step) => metricOf(step, metric)) }],
    ];
  });
}

function Attempts({ attempts }) {
  const now = useNow();
  const columns = [
    { title: "started", cell: ({ started_at }) => clock(started_at) },
    { title: "state", cell: ({ state }) => html`<${Badge} kind=${state} />` },
    { title: "time", numeric: true, cell: (attempt) => timeRun(attempt, now) },
    { title: "worker", cell: ({ worker }) => worker ?? "–" },
    { title: "host", cell: ({ host }) => host ?? "–" },
    { title: "GPUs", cell: ({ gpus }) => gpus.join(", ") || "–" },
  ];
  return html`<${Card} title="Attempts"><${Table} label="Attempts" columns=${columns} rows=${attempts} /><//>`;
}

const Log = ({ text }) => html`<div class="log" tabindex="0"><pre>${text}</pre></div>`;

const EXPLANATIONS = {
  excluded: "It cannot be the best, and the sampler ignores it.",
  infeasible: "It breaks a constraint, so it cannot be the best.",
  rerun: "It reruns a finalist or the baseline on a fresh seed.",
  stopped: "Its metrics are those of its last report.",
};

export function Trial({ study, route }) {
  const { data: trial, error } = useRouteData(`trials/${encodeURIComponent(route.trial)}`, {}, { rest: 2000 });
  const curves = useMemo(() => (trial ? curvesOf(trial) : []), [trial]);
  if (!trial) return html`<${Pending} error=${error} />`;
  const kind = kindOf(trial);
  const cause = trial.cause && trial.cause !== "error" && `${trial.cause}: `;
  const phase = trial.note && ` (${trial.note.phase})`;
  const stat = ([name, value]) => html`<${Stat} label=${name} value=${number(value, 6)} />`;
  const curve = ([metric, each]) => html`<figure key=${metric}>
    <${CurvesChart} curves=${each} metric=${metric} scaling=${unclipped(each[0].values)} size="short" legend=${false} />
  </figure>`;
  return html`<div class="grid">
    <${Card} title="Trial ${trial.number}" area="wide" tools=${html`<${Actions} trial=${trial} />`}>
      <p>
        <${Badge} kind=${kind} /> ${trial.number === study.info.best?.number && html`<${Badge} kind="best" /> `}
        ${EXPLANATIONS[kind]} ${trial.stop_reason}
      </p>
      <dl class="stats">${Object.entries(trial.metrics).map(stat)}</dl>
      ${trial.error !== null && html`<pre class="problem">${cause}${trial.error}</pre>`}
      <div class="panels">${curves.map(curve)}</div>
      <${Note}>Origin: ${trial.origin}${phase}. Seed: ${trial.seed}. Created ${clock(trial.created_at)}.<//>
    <//>
    <${Card} title="Params" area="side" tools=${html`<${CopyParams} trial=${trial} />`}><${Params} trial=${trial} /><//>
    ${trial.attempts.length > 0 && html`<${Attempts} attempts=${trial.attempts} />`}
    ${trial.log && html`<${Card} title="End of the log"><${Log} text=${trial.log} /><//>`}
  </div>`;
}
