// The frame around every view, and logging in.

import { logIn, logOut, useSession } from "./api.js";
import { html, render, useEffect, useState } from "./lib.js";
import { setQuery, useRoute } from "./route.js";
import { toggleTheme, useTheme } from "./theme.js";
import { Problem } from "./ui.js";
import { Studies } from "./views/studies.js";
import { Study } from "./views/study.js";

const SPENT_LINK = "This link has been used, or has expired.";
const WRONG_TOKEN = "This token is not valid for this coordinator.";

function Login({ error, attempt }) {
  const submit = (event) => {
    event.preventDefault();
    attempt(event.target.querySelector("input").value.trim(), WRONG_TOKEN);
  };
  // The field has no name, so that no way of submitting the form could put it into a URL.
  return html`<form class="card login" onSubmit=${submit}>
    <h1>Log in</h1>
    <p>Run <code>graspd dashboard</code> for a link that logs in, or paste a token.</p>
    <label>Token <input type="password" autocomplete="off" required autofocus /></label>
    <${Problem} error=${error} />
    <button class="primary">Log in</button>
  </form>`;
}

function App() {
  const [route, session, theme] = [useRoute(), useSession(), useTheme()];
  const [error, setError] = useState();
  const attempt = (secret, refusal) =>
    logIn(secret).then(
      () => setError(),
      (error) => setError(error.status === 401 ? new Error(refusal) : error),
    );
  useEffect(() => setError(), [session?.token]);
  const code = route.query.login;
  useEffect(() => {
    if (code) attempt(code, SPENT_LINK).then(() => setQuery({ login: null }));
  }, [code]);

  let view = html`<${Studies} />`;
  if (code) view = null;
  else if (!session) view = html`<${Login} error=${error} attempt=${attempt} />`;
  else if (route.study) view = html`<${Study} key=${route.study} route=${route} isAdmin=${session.role === "admin"} />`;
  return html`<header class="top">
      <a class="brand" href="#/"><img src="static/icon.svg" alt="" />graspd</a>
      <a href="#/">Studies</a>
      <a href="docs">API</a>
      <span class="gap" />
      ${session && session.role !== "admin" && html`<span class="note">read-only</span>`}
      <button class="plain" onClick=${toggleTheme}>${theme === "dark" ? "Light" : "Dark"}</button>
      ${session && html`<button class="plain" onClick=${logOut}>Log out</button>`}
    </header>
    <main>${view}</main>`;
}

render(html`<${App} />`, document.body);
