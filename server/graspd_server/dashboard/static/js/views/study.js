// One study: its heading, its tabs, and the live data that they share.

import { html, own, useEffect, useState } from "../lib.js";
import { StudyContext, useHistory } from "../live.js";
import { linkTo } from "../route.js";
import { Action, Badge, Card, Copy, Pending, Problem } from "../ui.js";
import { Curves, Sampler, Workers } from "./activity.js";
import { Overview } from "./overview.js";
import { Parameters } from "./parameters.js";
import { Trial } from "./trial.js";
import { Trials } from "./trials.js";

const REASONS = {
  max_trials: "its budget is spent",
  exhausted: "every point has been tried",
  target: "it reached its target",
  after: "its time is up",
  patience: "it stopped improving",
  failing: "nothing has succeeded",
};

const OFFLINE = new Error("The coordinator does not answer, so this may be out of date. Trying again.");

function Spec({ study }) {
  const text = JSON.stringify(study.spec, null, 2);
  return html`<${Card} title="Spec" tools=${html`<${Copy} text=${text} />`}><pre tabindex="0">${text}</pre><//>`;
}

const TABS = {
  overview: Overview,
  parameters: Parameters,
  trials: Trials,
  curves: Curves,
  workers: Workers,
  sampler: Sampler,
  spec: Spec,
};

export function Study({ route, isAdmin }) {
  const { study, error } = useHistory(route.study);
  const [action, setAction] = useState({ count: 0 });
  useEffect(() => void (document.title = `${route.study} · graspd`), []);
  if (!study) return html`<${Pending} error=${error} />`;

  const { name, info, spec } = study;
  const afterAction = (error) => setAction(({ count }) => ({ count: count + 1, error }));
  const View = route.trial ? Trial : (own(TABS, route.tab) ?? Overview);
  const goals = spec.objective.map(({ goal, metric }) => `${goal} ${metric}`).join(", ");
  const facts = [REASONS[info.reason], goals, ...spec.constraints].filter(Boolean);
  const tab = (each) => {
    const href = linkTo(name, each === "overview" ? "" : each);
    return html`<a href=${href} aria-current=${each === route.tab ? "page" : undefined}>${each}</a>`;
  };
  return html`<${StudyContext.Provider} value=${{ ...study, isAdmin, afterAction, actions: action.count }}>
    <div class="heading">
      <h1>${name}</h1>
      <${Badge} kind=${info.state} />
      <span class="note gap">${facts.join(" · ")}</span>
      ${info.state === "running" && html`<${Action} route="pause">Pause<//>`}
      ${info.state === "paused" && html`<${Action} route="resume">Resume<//>`}
    </div>
    <nav class="tabs" aria-label="Views">${Object.keys(TABS).map(tab)}</nav>
    <${Problem} error=${error && OFFLINE} />
    <${Problem} error=${action.error} />
    <${View} key=${`${study.edition}${route.trial}`} study=${study} route=${route} />
  <//>`;
}
