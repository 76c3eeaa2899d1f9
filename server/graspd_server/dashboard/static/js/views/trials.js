// The table of trials. The coordinator filters, sorts and pages it.

import { clipped, plural } from "../format.js";
import { html } from "../lib.js";
import { useNow, useRouteData } from "../live.js";
import { setQuery, withQuery } from "../route.js";
import { Card, Choice, Pending, Problem, STATES, Table, timeRun, trialColumns } from "../ui.js";

const PAGE = 50;

function sortable(column, sort) {
  if (!column.field) return column;
  const order = sort === column.field ? "ascending" : sort === `-${column.field}` ? "descending" : undefined;
  const href = withQuery({ sort: order === "ascending" ? `-${column.field}` : column.field, cursor: null });
  return { ...column, sort: order, title: html`<a href=${href}>${column.title}</a>` };
}

export function Trials({ study, route: { query } }) {
  const now = useNow();
  const { state = "", where = "", sort = "-number", cursor } = query;
  const conditions = where.split(/,|\sand\s/).map((each) => each.trim());
  const { data, error } = useRouteData(
    "trials",
    { state, where: conditions, sort, cursor, limit: PAGE },
    { rest: 2000 },
  );
  const columns = [
    ...trialColumns(study),
    { title: "time", field: "duration", numeric: true, cell: ({ attempts }) => timeRun(attempts.at(-1), now) },
    { title: "worker", field: "worker", cell: ({ attempts }) => attempts.at(-1)?.worker },
    {
      title: "note",
      cell: ({ error, stop_reason }) => clipped((error ?? stop_reason ?? "").trim().split("\n").at(-1), 80),
    },
  ];
  const filter = (event) => {
    event.preventDefault();
    setQuery({ where: event.target.querySelector("input").value, cursor: null });
  };
  const numeric = Object.entries(study.spec.space).find(([, parameter]) => "high" in parameter);
  const example = numeric ? `${numeric[0]} < ${numeric[1].high}, ` : "";
  const hint = `Filter: ${example}rank <= 10`;
  const tools = html`<form onSubmit=${filter}>
      <input class="filter" type="search" aria-label="Filter" placeholder=${hint} key=${where} defaultValue=${where} />
    </form>
    <${Choice} label="State" name="state" value=${state} options=${["", ...STATES]} />
    <a href=${withQuery({ sort: "rank", cursor: null })}>Best first</a>`;
  return html`<${Card} title="Trials" tools=${tools}>
    ${
      data
        ? html`<${Problem} error=${error} />
          <${Table} label="Trials" columns=${columns.map((each) => sortable(each, sort))} rows=${data.trials} />
          <footer>
            <span class="note gap">${plural(data.total, "trial")}</span>
            ${cursor && html`<a href=${withQuery({ cursor: null })}>First page</a>`}
            ${data.next && html`<a href=${withQuery({ cursor: data.next })}>Next page</a>`}
          </footer>`
        : html`<${Pending} error=${error} />`
    }
  <//>`;
}
