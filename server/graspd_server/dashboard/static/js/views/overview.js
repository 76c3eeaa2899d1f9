// The first view. Each card answers one question.

import { scalings } from "../charts/axes.js";
import { FrontChart, HistoryChart, shownValues } from "../charts/scatter.js";
import { ago, count, duration, percent, plural } from "../format.js";
import { html } from "../lib.js";
import { useNow, useRouteData } from "../live.js";
import { linkTo } from "../route.js";
import { metricsOf, ranked, winners } from "../trials.js";
import {
  Card,
  Choice,
  chosen,
  Copy,
  Empty,
  Note,
  Pending,
  Progress,
  Stat,
  STATES,
  Table,
  timeRun,
  trialColumns,
  TrialLink,
} from "../ui.js";
import { Best } from "./best.js";
import { Shares } from "./parameters.js";

const ROWS = 8;

function Pulse({ study: { name, info, spec } }) {
  const now = useNow();
  const { data } = useRouteData("workers", { limit: 1 }, { ages: true });
  const { counts, spent } = info;
  const finished = spent - counts.running - counts.queued;
  const isRunning = info.state === "running" && counts.running > 0;
  // The pace so far says little about a study that a stop rule may end first.
  const hasForecast =
    isRunning && spec.max_trials && finished >= 3 && Object.values(spec.stop).every((rule) => rule === null);
  const outcomes = counts.complete + counts.stopped + counts.failed;
  const imported = STATES.reduce((sum, state) => sum + counts[state], 0) - spent;
  const latest = info.progressed_at ? `last result ${ago(info.progressed_at, now)}` : "none yet";
  const failedTrials = linkTo(name, "trials", { state: "failed" });
  const failures = html`<a href=${failedTrials}>${percent(counts.failed / outcomes)} of outcomes</a>`;
  const secondsLeft = (info.elapsed / finished) * Math.max(0, spec.max_trials - finished);
  return html`<dl class="stats">
      <${Stat} label="Finished" value=${count(finished) + (spec.max_trials ? ` of ${count(spec.max_trials)}` : "")}>
        ${imported ? `and ${count(imported)} imported` : latest}
      <//>
      <${Stat} label="Running" value=${count(counts.running)}>
        ${data ? html`<a href=${linkTo(name, "workers")}>${plural(data.live, "live worker")}</a>` : "…"}
      <//>
      <${Stat} label="Failed" value=${count(counts.failed)}>
        ${counts.failed ? failures : "none"}
      <//>
      <${Stat} label="Time" value=${duration(info.elapsed)}>
        ${hasForecast ? `about ${duration(secondsLeft)} left` : "with trials running"}
      <//>
    </dl>
    <${Progress} info=${info} />`;
}

function Working({ study, route: { query } }) {
  const { spec, points, total, info } = study;
  const metrics = metricsOf(spec);
  const metric = chosen(query.metric, metrics);
  const values = shownValues(points, metric);
  const scaling = chosen(query.scale, scalings(values));
  const tools =
    values.length > 0 &&
    html`<${Choice} label="Metric" name="metric" value=${metric} options=${metrics} />
    <${Choice} label="Scale" name="scale" value=${scaling} options=${scalings(values)} />`;
  const nothing = info.counts.failed
    ? "No trial has succeeded."
    : info.counts.running
      ? "Waiting for the first result."
      : "No results yet.";
  const sampled = `A sample of ${count(points.length)} of the ${count(total)} trials, with the best among them.`;
  return html`<${Card} title="Is it working?" area="wide" tools=${tools}>
    <${Pulse} study=${study} />
    ${values.length ? html`<${HistoryChart} metric=${metric} scaling=${scaling} />` : html`<${Empty}>${nothing}<//>`}
    ${total > points.length && html`<${Note}>${sampled}<//>`}
  <//>`;
}

function Front({ study, route: { query } }) {
  const metrics = study.spec.objective.map(({ metric }) => metric);
  const across = chosen(query.x, metrics);
  const others = metrics.filter((metric) => metric !== across);
  const up = chosen(query.y, others);
  const tools =
    metrics.length > 2 &&
    html`<${Choice} label="x" name="x" value=${across} options=${metrics} />
    <${Choice} label="y" name="y" value=${up} options=${others} />`;
  return html`<${Card} title="What is best?" area="side" tools=${tools}>
    <${Note}>No other trial beats one on the Pareto front in every objective.<//>
    <${FrontChart} across=${across} metric=${up} />
  <//>`;
}

const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));

function Advice() {
  const { data, error } = useRouteData("advice", {}, { ages: true });
  const item = ({
    severity,
    message,
    fix,
    command,
    trial,
  }) => html`<li class=${severity === "problem" ? "urgent" : "hint"}>
    <p><strong>${message}</strong> ${trial !== null && html`<${TrialLink} number=${trial}>See trial ${trial}<//>`}</p>
    <p>${withCode(fix)} <span class="command"><code>${command}</code><${Copy} text=${command} /></span></p>
  </li>`;
  return html`<${Card} title="What should I change?" area="wide">
    ${!data && html`<${Pending} error=${error} />`}
    ${data?.advice.length > 0 && html`<ul class="advice">${data.advice.map(item)}</ul>`}
    ${data?.advice.length === 0 && html`<${Empty}>Nothing needs attention.<//>`}
  <//>`;
}

function Matters({ study, route }) {
  const metric = chosen(route.query.metric, metricsOf(study.spec));
  const { data, error } = useRouteData("importance", { metric }, { ages: true });
  const effects = html`<a href=${linkTo(study.name, "parameters", { metric: route.query.metric })}>See the effects</a>`;
  return html`<${Card} title="What matters?" area="side" tools=${effects}>
    ${data ? html`<${Shares} importance=${data} most=${10} />` : html`<${Pending} error=${error} />`}
  <//>`;
}

function Running({ study }) {
  const now = useNow();
  const { data } = useRouteData("trials", { state: "running", limit: ROWS });
  const [trial, , ...rest] = trialColumns(study);
  const columns = [
    trial,
    { title: "worker", cell: ({ attempts }) => attempts.at(-1).worker ?? "–" },
    { title: "for", numeric: true, cell: ({ attempts }) => timeRun(attempts.at(-1), now) },
    { title: "step", numeric: true, cell: ({ step }) => step ?? "–" },
    ...rest,
  ];
  const all = html`<a href=${linkTo(study.name, "trials", { state: "running" })}>All running</a>`;
  return html`<${Card} title="Running now" tools=${all}>
    ${data ? html`<${Table} label="Running trials" columns=${columns} rows=${data.trials} />` : html`<${Pending} />`}
  <//>`;
}

export function Overview(props) {
  const { study } = props;
  const hasFront = study.spec.objective.length > 1 && study.best.length > 0;
  const leaders = hasFront ? winners(study) : ranked(study).slice(0, ROWS);
  const all = html`<a href=${linkTo(study.name, "trials", { sort: "rank" })}>All by rank</a>`;
  return html`<div class="grid">
    <${Working} ...${props} />
    <${hasFront ? Front : Best} ...${props} />
    <${Advice} />
    <${Matters} ...${props} />
    ${study.info.counts.running > 0 && html`<${Running} study=${study} />`}
    ${
      leaders.length > 0 &&
      html`<${Card} title=${hasFront ? "Pareto front" : "Leading trials"} tools=${all}>
      <${Table} capped label="Leading trials" columns=${trialColumns(study)} rows=${leaders} />
    <//>`
    }
  </div>`;
}
