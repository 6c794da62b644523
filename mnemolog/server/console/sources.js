import { callAsUser, scope } from "./api.js";
import { el, moment, prose } from "./dom.js";

const SHOWN = 20;

export function threadLink(name) {
  return el("a", { href: "#thread", onclick: () => void (scope.thread = name) }, name);
}

/** The events that a memory rests on. Its owner narrows the search, since ids need not be unique. */
export async function sources({ sources: ids, user }) {
  const owner = user ?? (scope.user || null);
  if (!ids.length) return el("p.meta", "No source event: it was written directly, or learned from other users.");
  const events = owner ? await callAsUser("events", { ids: ids.slice(0, SHOWN), user: owner }) : [];
  const found = new Set(events.map((event) => event.id));
  const others = ids.filter((id) => !found.has(id));
  return [
    events.map((event) =>
      el(
        "blockquote",
        prose(event.text ?? event.type.replaceAll("_", " "), "p.prose", 400),
        el("p.meta", el("span", event.name ?? event.role ?? event.type), el("span", moment(event.time)), event.thread && threadLink(event.thread)),
      ),
    ),
    others.length > 0 && prose(`Not shown: ${others.join(", ")}`, "p.meta", 200),
  ];
}
