// Each view has a URL: #/studies/NAME/TAB/TRIAL?QUERY.

import { queryString } from "./api.js";
import { useOnEvent } from "./lib.js";

function readRoute() {
  const [path, ...query] = location.hash.replace(/^#login=/, "#?login=").split("?");
  const [, , study, tab, trial] = path.split("/");
  return {
    path,
    study,
    tab: tab || "overview",
    trial,
    query: Object.fromEntries(new URLSearchParams(query.join("?"))),
  };
}

export const useRoute = () => useOnEvent(window, "hashchange", readRoute);

export const linkTo = (study, rest = "", query = {}) => `#/studies/${study}${rest && `/${rest}`}${queryString(query)}`;

/** This view's URL with some of its query changed. */
export function withQuery(changes) {
  const { path, query } = readRoute();
  return `${path.length > 1 ? path : "#/"}${queryString({ ...query, ...changes })}`;
}

/** Leaves no entry in the browser's history. */
export const setQuery = (changes) => location.replace(withQuery(changes));
