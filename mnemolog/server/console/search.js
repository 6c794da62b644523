import { callAsUser, scope } from "./api.js";
import { badge, day, el, empty, later, prose } from "./dom.js";
import { sources, threadLink } from "./sources.js";

function card(hit) {
  const isItsOwnSource = hit.tier === "episodic" && hit.sources.every((id) => id === hit.id);
  return el(
    "article.card.padded",
    el(
      "p.meta",
      badge(hit.tier, hit.tier),
      el("span", day(hit.time)),
      el("span", hit.user ?? "shared"),
      hit.thread && threadLink(hit.thread),
      el("code.id.far", { title: hit.id }, hit.id),
      el("span", { title: "Scores compare within one answer only" }, hit.score.toFixed(2)),
    ),
    prose(hit.text, "p.prose", 600),
    !isItsOwnSource && later(() => sources(hit)),
  );
}

export default {
  title: "Search",
  about: "What an agent would recall, best first, with the events that each memory rests on.",
  asks: { field: "query", label: "Ask a question", button: "Search" },
  async render() {
    const whose = scope.user ? "this user's memory and the shared one" : "shared memory. Name a user to add theirs";
    if (!scope.query.trim()) return empty(`Search ${whose}.`);
    const hits = await callAsUser("recall", { query: scope.query, k: 15 });
    return hits.length ? hits.map(card) : empty(`Nothing found in ${whose}.`);
  },
};
