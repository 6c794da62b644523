import { callAsUser, scope } from "./api.js";
import { badge, clock, day, el, empty, prose } from "./dom.js";

const SHOWN = 500;
const code = (value) => value != null && prose(typeof value === "string" ? value : JSON.stringify(value), "pre", 600);

function describe({ type, role, name, user, agent, data }, tools) {
  const tool = el("code", String(data.tool ?? tools.get(data.call_id) ?? "a tool"));
  switch (type) {
    case "message":
      return [el("b", name ?? (role === "user" ? user : agent) ?? role ?? "message"), role && el("span", role)];
    case "tool_call":
      return ["Called", tool];
    case "tool_result":
      return [tool, data.error ? badge("failed", "bad") : "returned"];
    case "task_finished":
      return ["Task finished", data.success ? badge("succeeded", "good") : badge("failed", "bad")];
    case "task_started":
      return ["Task started"];
    case "handoff":
      return ["Handed to", el("b", data.to)];
    default:
      return [badge(type)];
  }
}

function details({ type, data }) {
  if (type === "tool_call") return code(data.arguments);
  if (type === "tool_result") return [code(data.result), data.error !== true && code(data.error || null)];
  return !["task_finished", "handoff"].includes(type) && Object.keys(data).length > 0 && code(data);
}

export default {
  title: "Thread",
  about: "One conversation's messages and tool calls, in the order in which they were recorded. Times are UTC.",
  asks: { field: "thread", label: "A thread's name", button: "Open" },
  async render() {
    if (!scope.thread) return empty("Name a thread, or follow one from a search.");
    const events = await callAsUser("messages", { thread: scope.thread, last: SHOWN });
    if (!events.length) return empty(`This thread has no events${scope.user ? " that this user may see" : ""}.`);
    const calls = events.filter((event) => event.type === "tool_call");
    const tools = new Map(calls.map(({ data }) => [data.call_id, data.tool]));
    const items = events.map((event, at) => [
      (at === 0 || day(event.time) !== day(events[at - 1].time)) && el("li.day", day(event.time)),
      el(
        event.type !== "message" ? "li.action" : event.role === "user" ? "li.said.by-user" : "li.said",
        el("time", clock(event.time)),
        el(".entry", el("p.meta", describe(event, tools)), event.text && prose(event.text), details(event)),
      ),
    ]);
    return [events.length === SHOWN && el("p.meta", `The last ${SHOWN} events.`), el("ol.timeline.card.padded", items)];
  },
};
