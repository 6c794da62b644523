// The frame: signing in, the scope, and which view is shown.
import { scope, whoami } from "./api.js";
import { el, later, problem } from "./dom.js";
import facts from "./facts.js";
import procedures from "./procedures.js";
import retention from "./retention.js";
import search from "./search.js";
import status from "./status.js";
import thread from "./thread.js";

const views = { search, thread, facts, procedures, retention, status };
const [main, nav, form, leave] = ["main", "nav", "#scope", "#leave"].map((s) => document.querySelector(s));
const current = () => (Object.hasOwn(views, location.hash.slice(1)) ? location.hash.slice(1) : "search");
let refreshing;

function show() {
  const name = current();
  const view = views[name];
  const link = ([own, { title }]) => el("a", { href: `#${own}`, ariaCurrent: own === name ? "page" : null }, title);
  nav.replaceChildren(...Object.entries(views).map(link));
  document.title = `${view.title} · mnemolog`;
  main.replaceChildren(el("header", el("h1", view.title), el("p", view.about), view.asks && ask(view.asks)), el("div"));
  load();
}

function load() {
  const view = views[current()];
  const content = later(view.render);
  main.lastChild.replaceWith(content);
  clearInterval(refreshing);
  if (view.live) refreshing = setInterval(() => refresh(view, content), 3000);
}

async function refresh(view, content) {
  if (document.hidden || content.ariaBusy === "true" || !getSelection().isCollapsed) return;
  content.replaceChildren(el(".stack", await view.render().catch(problem)));
}

function ask({ field, label, button }) {
  const input = el("input", { value: scope[field], placeholder: label, ariaLabel: label, autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    scope[field] = input.value;
    load();
  };
  return el("form.ask", { onsubmit }, input, el("button", button));
}

function signIn(error) {
  const input = el("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", ariaLabel: "API key", placeholder: "mnl_…" });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("key", input.value.trim());
    start();
  };
  const refused = sessionStorage.getItem("key") && problem(error);
  sessionStorage.removeItem("key");
  const about = el("p", "This server needs an API key. It is kept until you close the tab.");
  main.replaceChildren(el("header", el("h1", "Sign in"), about, el("form.ask", { onsubmit }, input, el("button", "Sign in"))), refused || "");
  input.focus();
}

async function start() {
  let grant;
  try {
    grant = await whoami();
  } catch (error) {
    return error.name === "Unauthorized" ? signIn(error) : main.replaceChildren(problem(error));
  }
  for (const name of ["tenant", "user"]) {
    const input = form.elements[name];
    input.value = scope[name] = grant[name] ?? "";
    input.readOnly = grant[name] !== null;
    input.onchange = () => {
      scope[name] = input.value;
      load();
    };
  }
  form.hidden = false;
  leave.hidden = !sessionStorage.getItem("key");
  onhashchange = show;
  show();
}

leave.onclick = () => {
  sessionStorage.removeItem("key");
  location.reload();
};
start();
