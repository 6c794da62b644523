import { callAsUser, scope } from "./api.js";
import { badge, count, el, empty, prose } from "./dom.js";

function card({ text, tools, successes, failures, retired }) {
  const runs = successes + failures;
  const won = el("span", { style: { width: `${(100 * successes) / (runs || 1)}%` } });
  return el(
    "article.card.padded",
    el("p.meta", el("span.record", won), el("b", `${successes} of ${count(runs, "run")} succeeded`), retired && badge("retired", "bad")),
    el("ol.steps", tools.map((tool) => el("li", el("code", tool)))),
    prose(text),
  );
}

export default {
  title: "Procedures",
  about: "The ways in which agents have reached their goals, and how often each has worked.",
  asks: { field: "goal", label: "A goal, or nothing for all", button: "Find" },
  async render() {
    const found = await callAsUser("procedures", { goal: scope.goal.trim() || null, k: 50 });
    return found.length ? found.map(card) : empty("None yet. They are learned from tasks that finish.");
  },
};
