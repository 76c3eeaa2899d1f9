// The tabs that show the work itself: learning curves, workers and the sampler.

import { scalings } from "../charts/axes.js";
import { BoxChart, PhaseChart } from "../charts/box.js";
import { CurvesChart } from "../charts/curves.js";
import { TimelineChart } from "../charts/timeline.js";
import { ago, count, plural } from "../format.js";
import { html, own, useMemo } from "../lib.js";
import { useNow, useRouteData, useSelection } from "../live.js";
import { linkTo } from "../route.js";
import { metricsOf } from "../trials.js";
import { Badge, Card, Choice, chosen, Empty, Note, Pending, Table, TrialLink } from "../ui.js";

const MOST_BOXES = 24;

/** A card that shows `children(data)` once there is data and `isEmpty` has been ruled out. */
function Panel({ title, tools, state: { data, error }, isEmpty, empty, children }) {
  const body = !data ? html`<${Pending} error=${error} />` : isEmpty ? html`<${Empty}>${empty}<//>` : children(data);
  return html`<${Card} title=${title} tools=${tools}>${body}<//>`;
}

export function Curves({ study, route: { query } }) {
  const metrics = [...new Set([...metricsOf(study.spec), ...Object.keys(study.info.best?.metrics ?? {})])];
  const metric = query.metric ?? metrics[0];
  const state = useSelection("curves", { metric });
  const curves = useMemo(() => state.data?.trials.filter(({ steps }) => steps.length) ?? [], [state.data]);
  const options = scalings(curves.flatMap(({ values }) => values));
  const scaling = chosen(query.scale, options);
  const tools = html`<${Choice} label="Metric" name="metric" value=${metric} options=${metrics} />
    <${Choice} label="Scale" name="scale" value=${scaling} options=${options} />`;
  const empty = `No trial has reported ${metric} with a step.`;
  return html`<${Panel} title="Learning curves" tools=${tools} state=${state} isEmpty=${!curves.length} empty=${empty}>
    ${(data) => html`<${Note}>${plural(curves.length, "trial")}: the best, the running and a sample of the rest.<//>
      <${CurvesChart} curves=${curves} metric=${data.metric} scaling=${scaling} size="tall" />`}
  <//>`;
}

export function Workers({ study }) {
  const now = useNow();
  const workers = useRouteData("workers", {}, { ages: true });
  const timeline = useSelection("timeline");
  const trialsOf = (name, state) => linkTo(study.name, "trials", { where: `worker=${name}`, state });
  const columns = [
    { title: "worker", cell: ({ name }) => html`<a href=${trialsOf(name)}>${name}</a>` },
    {
      title: "state",
      cell: ({ live, retired }) => html`<${Badge} kind=${retired ? "retired" : live ? "live" : "gone"} />`,
    },
    { title: "host", cell: ({ host }) => host ?? "–" },
    { title: "GPUs", cell: ({ gpus }) => gpus.join(", ") || "–" },
    {
      title: "trials now",
      cell: ({ running }) => running.map((number) => html`<${TrialLink} number=${number}>${number}<//> `),
    },
    { title: "succeeded", numeric: true, cell: ({ succeeded }) => count(succeeded) },
    {
      title: "failed",
      numeric: true,
      cell: ({ name, failed }) => (failed ? html`<a href=${trialsOf(name, "failed")}>${count(failed)}</a>` : 0),
    },
    { title: "last contact", numeric: true, cell: ({ last_seen }) => ago(last_seen, now) },
  ];
  const inOrder = (rows) => rows.toSorted((a, b) => b.live - a.live || a.name.localeCompare(b.name));
  return html`<div class="grid">
    <${Panel} title="Timeline" state=${timeline} isEmpty=${!timeline.data?.trials.length} empty="No trial has run.">
      ${({ trials }) => html`<${Note}>The latest ${plural(trials.length, "trial")}. A gap is an idle slot.<//>
        <${TimelineChart} trials=${trials} now=${now} />`}
    <//>
    <${Panel} title="Workers" state=${workers} isEmpty=${!workers.data?.total} empty="No worker has given its name.">
      ${(data) => html`<${Table} label="Workers" columns=${columns} rows=${inOrder(data.workers)} />`}
    <//>
  </div>`;
}

export function Sampler({ study }) {
  const state = useSelection("phases");
  const notes = state.data?.trials ?? [];
  const boxed = Object.keys(study.spec.space).filter((name) =>
    notes.some(({ note }) => note.box && own(note.box, name)),
  );
  const empty = `No trial comes from GRASP, the one sampler that has phases and a box.`;
  const box = (name) => html`<figure key=${name}>
    <figcaption><strong>${name}</strong></figcaption>
    <${BoxChart} name=${name} notes=${notes} />
  </figure>`;
  return html`<div class="grid">
    <${Panel} title="Phase" state=${state} isEmpty=${!notes.length} empty=${empty}>
      ${() => html`<${PhaseChart} notes=${notes} />`}
    <//>
    ${
      boxed.length > 0 &&
      html`<${Card} title="Box">
      <${Note}>The band is the part of each range that GRASP was searching, and the dots are the trials.<//>
      <div class="panels">${boxed.slice(0, MOST_BOXES).map(box)}</div>
    <//>`
    }
  </div>`;
}
