// Calls to the coordinator. URLs are relative, so that a proxy may show it under any path.

import { useOnEvent } from "./lib.js";

// Not a cookie, which the browser would also send to every other port of the host.
const SESSION_KEY = `graspd-session:${location.pathname}`;

function readSession() {
  return JSON.parse(localStorage.getItem(SESSION_KEY));
}

function keepSession(session) {
  if (session) localStorage.setItem(SESSION_KEY, JSON.stringify(session));
  else localStorage.removeItem(SESSION_KEY);
  dispatchEvent(new Event("storage")); // the browser tells only the other tabs
}

export const useSession = () => useOnEvent(window, "storage", readSession);

export function queryString(query) {
  const pairs = Object.entries(query).flatMap(([key, value]) => [value].flat().map((each) => [key, each]));
  const text = String(new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")));
  return text && `?${text}`;
}

/** An error has a `status` if the coordinator answered. */
export async function call(method, path, { query = {}, signal, token = readSession()?.token } = {}) {
  const headers = { Authorization: `Bearer ${token}` };
  const reply = await fetch(`v1/${path}${queryString(query)}`, { method, headers, signal, cache: "no-store" });
  if (reply.ok) return reply.status === 204 ? null : reply.json();
  if (reply.status === 401 && token === readSession()?.token) keepSession(null);
  const problem = await reply.json().catch(() => ({}));
  throw Object.assign(new Error(problem.detail ?? `the coordinator answered ${reply.status}`), {
    status: reply.status,
  });
}

/** `secret` is a login code or a token. Only the session that it buys is kept. */
export async function logIn(secret) {
  if (!/^[ -~]+$/.test(secret)) throw Object.assign(new Error("it is not printable ASCII"), { status: 401 });
  keepSession(await call("POST", "session", { token: secret }));
}

export const logOut = () => call("DELETE", "session").finally(() => keepSession(null));

export const studyPath = (name, rest) => `studies/${encodeURIComponent(name)}/${rest}`;
