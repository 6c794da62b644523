// Every view is built here, from elements and text nodes. No string is ever parsed as markup.

/** el("p.note", {title: "…"}, children…). The properties are optional; empty children are skipped. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  if (classes.length) node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    const { style, ...properties } = children.shift();
    Object.assign(node, properties);
    Object.assign(node.style, style);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const format = (options) => {
  const formatter = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options });
  return (time) => formatter.format(new Date(time));
};
export const day = format({ dateStyle: "medium" });
export const month = format({ month: "short", year: "numeric" });
export const clock = format({ timeStyle: "medium" });
export const moment = (time) => `${day(time)}, ${clock(time)} UTC`;

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const badge = (text, tone = "") => el("span.badge", { className: `badge ${tone}` }, text);
export const empty = (text) => el("p.empty", text);
export const problem = (error) => el("p.problem", { role: "alert" }, error.message);
export const section = (title, ...body) => el("section", el("h2", title), body);

/** `columns` maps headings to functions of a row. A heading that starts with # is of numbers. */
export function table(rows, columns) {
  const cell = (tag, name, content) => el(name.startsWith("#") ? `${tag}.number` : tag, content);
  const entries = Object.entries(columns);
  const head = el("tr", entries.map(([name]) => cell("th", name, name.replace("#", ""))));
  const body = rows.map((row) => el("tr", entries.map(([name, of]) => cell("td", name, of(row)))));
  return el(".card.scrolls", el("table", el("thead", head), el("tbody", body)));
}

/** Name and value pairs, without those that have no value. */
export function fields(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => value);
  return el("dl", given.map(([name, value]) => [el("dt", name), el("dd", value)]));
}

/** Long text shows its start, and the rest on request: a tool's result may have megabytes. */
export function prose(text, selector = "p.prose", limit = 1200) {
  if (text.length <= limit) return el(selector, { dir: "auto" }, text);
  const onclick = () => node.replaceChildren(text);
  const more = el("button.quiet", { type: "button", onclick }, `Show all ${count(text.length, "character")}`);
  const node = el(selector, { dir: "auto" }, text.slice(0, limit), "… ", more);
  return node;
}

/** A node that fills itself when `work` is done, or says why it could not. */
export function later(work) {
  const node = el(".later", { ariaBusy: "true" });
  work()
    .catch(problem)
    .then((content) => node.replaceChildren(el(".stack", content)))
    .finally(() => (node.ariaBusy = "false"));
  return node;
}
