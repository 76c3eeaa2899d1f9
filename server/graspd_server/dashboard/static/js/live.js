// Keeps what the page shows up to date, fetching only what changed. A hidden tab fetches nothing.

import { call, studyPath } from "./api.js";
import { createContext, useContext, useEffect, useLayoutEffect, useOnEvent, useRef, useState } from "./lib.js";

const LONG_POLL_SECONDS = 25;
const RETRY_MS = 2000;
// Panels wait this long between fetches while the study changes, and those that age look again after QUIET_MS.
const REST_MS = 5000;
const QUIET_MS = 15000;
// Past this many points, a fresh and thinned history takes their place.
const MOST_POINTS = 2500;

export const StudyContext = createContext();
export const useStudy = () => useContext(StudyContext);

const useVisible = () => useOnEvent(document, "visibilitychange", () => !document.hidden);

/** Runs `work(signal)` while the tab is visible, and aborts it when that or `deps` change. */
function useWhileVisible(work, deps) {
  const visible = useVisible();
  useLayoutEffect(() => {
    const controller = new AbortController();
    if (visible) work(controller.signal);
    return () => controller.abort();
  }, [visible, ...deps]);
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The study with a reply's changes, or null if it has to be fetched whole. */
function merged(held, reply) {
  const edition = JSON.stringify([reply.study.id, reply.study.spec]);
  if (held && (held.edition !== edition || reply.revision < held.revision)) return null;
  let points = held?.points;
  if (!held || reply.points.length) {
    const byNumber = new Map([...(points ?? []), ...reply.points].map((point) => [point.number, point]));
    points = [...byNumber.values()].filter(({ state }) => state !== "queued" && state !== "running");
  }
  if (points.length > MOST_POINTS) return null;
  return {
    name: reply.study.name,
    info: reply.study,
    spec: edition === held?.edition ? held.spec : reply.study.spec,
    edition,
    revision: reply.revision,
    total: reply.total,
    points,
    best: reply.best ?? held.best,
    clockOffset: reply.study.now - Date.now() / 1000,
  };
}

/** Follows a study by long poll. */
export function useHistory(name) {
  const [state, setState] = useState({});
  const held = useRef(null);
  useWhileVisible(
    async (signal) => {
      let wait = 0;
      while (!signal.aborted) {
        try {
          const query = held.current ? { since: held.current.revision, wait_seconds: wait } : {};
          const reply = await call("GET", studyPath(name, "history"), { query, signal });
          held.current = merged(held.current, reply);
          if (held.current) setState({ study: held.current });
          wait = LONG_POLL_SECONDS;
        } catch (error) {
          if (signal.aborted) return;
          setState(({ study }) => ({ study: error.status === 404 ? undefined : study, error }));
          wait = 0;
          await sleep(RETRY_MS);
        }
      }
    },
    [name],
  );
  return state;
}

/** Calls `load(data, signal)` at once, and again whenever `isStale(milliseconds since)` says so. */
export function usePolled(load, isStale, deps) {
  const [state, setState] = useState({});
  const latest = useRef();
  latest.current = { load, isStale };
  useWhileVisible(async (signal) => {
    let data;
    let failed = false;
    let loadedAt = -Infinity;
    for (; !signal.aborted; await sleep(250)) {
      const age = performance.now() - loadedAt;
      if (failed ? age < REST_MS : data && !latest.current.isStale(age)) continue;
      loadedAt = performance.now();
      try {
        data = await latest.current.load(data, signal);
        failed = false;
        setState({ data });
      } catch (error) {
        failed = true;
        if (!signal.aborted) setState({ data, error });
      }
    }
  }, deps);
  return state;
}

function useOfStudy(route, query, load, { ages = false, rest = REST_MS }) {
  const { name, info, edition, revision, actions } = useStudy();
  const loaded = useRef();
  const get = (more, signal) => call("GET", studyPath(name, route), { query: { ...query, ...more }, signal });
  return usePolled(
    (data, signal) => {
      loaded.current = revision;
      return load((more) => get(more, signal), data);
    },
    (age) => (loaded.current !== revision ? age >= rest : ages && info.state !== "done" && age >= QUIET_MS),
    [edition, info.state, actions, route, JSON.stringify(query)],
  );
}

/** A route of the study. With `ages`, its answer can change while the study does not. */
export const useRouteData = (route, query = {}, options = {}) => useOfStudy(route, query, (get) => get(), options);

/** A route that answers with a selection of trials, of which it sends only those that changed. */
export function useSelection(route, query = {}) {
  const load = async (get, held) => {
    const reply = await get({ since: held?.revision });
    const known = new Map([...(held?.trials ?? []), ...reply.trials].map((trial) => [trial.number, trial]));
    const trials = reply.numbers.map((number) => known.get(number));
    return held && trials.includes(undefined) ? load(get) : { ...reply, trials: trials.filter(Boolean) };
  };
  return useOfStudy(route, query, load, { rest: 2000 });
}

/** The coordinator's clock, ticking. */
export function useNow() {
  const { clockOffset } = useStudy();
  const [, tick] = useState();
  useEffect(() => {
    const timer = setInterval(() => tick({}), 1000);
    return () => clearInterval(timer);
  }, []);
  return Date.now() / 1000 + clockOffset;
}
