// The list of studies.

import { call } from "../api.js";
import { ago, count, number } from "../format.js";
import { html, useEffect, useState } from "../lib.js";
import { usePolled } from "../live.js";
import { linkTo } from "../route.js";
import { Badge, Card, Note, Pending, Problem, Progress, Table } from "../ui.js";

const REFRESH_MS = 3000;
const RECENT = 100;

function result({ spec, best, confirmation }) {
  if (spec.objective.length > 1) return `${spec.objective.length} objectives`;
  return best
    ? html`<span class="note">${spec.objective[0].metric}</span> ${number(confirmation?.value.mean ?? best.value, 5)}`
    : "–";
}

const COLUMNS = [
  { title: "study", cell: ({ name }) => html`<a href=${linkTo(name)}><strong>${name}</strong></a>` },
  { title: "state", cell: ({ state }) => html`<${Badge} kind=${state} />` },
  { title: "best", numeric: true, cell: result },
  {
    title: "trials",
    numeric: true,
    cell: ({ spent, spec }) => count(spent) + (spec.max_trials ? ` of ${count(spec.max_trials)}` : ""),
  },
  { title: "progress", cell: (info) => html`<${Progress} info=${info} />` },
  { title: "running", numeric: true, cell: ({ counts }) => count(counts.running) },
  { title: "failed", numeric: true, cell: ({ counts }) => count(counts.failed) },
  { title: "last result", numeric: true, cell: (info) => ago(info.progressed_at, info.now) },
];

export function Studies() {
  const [search, setSearch] = useState("");
  const { data, error } = usePolled(
    async (_, signal) => ({ search, ...(await call("GET", "studies", { query: { search, recent: RECENT }, signal })) }),
    (age) => age >= REFRESH_MS,
    [search],
  );
  useEffect(() => void (document.title = "graspd"), []);
  if (!data) return html`<${Pending} error=${error} />`;
  const rows = data.studies.toSorted((a, b) => b.created_at - a.created_at);
  const share = `The latest ${count(rows.length)} of ${count(data.total)}.`;
  const find = (event) => setSearch(event.target.value);
  const tools = html`<input type="search" aria-label="Find a study" placeholder="Find a study" onInput=${find} />`;
  return html`<${Card} title="Studies" tools=${tools}>
    <${Problem} error=${error} />
    ${
      rows.length || data.search
        ? html`<${Table} label="Studies" columns=${COLUMNS} rows=${rows} />`
        : html`<${Note}>No studies yet. <code>graspd worker STUDY.yaml</code> creates one and starts on it.<//>`
    }
    ${rows.length < data.total && html`<${Note}>${share} Search for the others.<//>`}
  <//>`;
}
