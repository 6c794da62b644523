// mnemolog from Node 18 or later, with no packages:
//   MNEMOLOG_HOME=http://127.0.0.1:8420 MNEMOLOG_API_KEY=... node support-agent.mjs
import { createInterface } from "node:readline";
import { Readable } from "node:stream";

const server = process.env.MNEMOLOG_HOME ?? "http://127.0.0.1:8420";
const key = process.env.MNEMOLOG_API_KEY;

async function post(name, args, accept = "application/json") {
  const response = await fetch(`${server}/v1/${name}`, {
    method: "POST",
    headers: { accept, "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) },
    body: JSON.stringify(args),
  });
  if (response.ok) return response;
  const { error, message } = await response.json();
  throw Object.assign(new Error(message), { name: error });
}

const call = async (name, args) => (await post(name, args)).json();

async function* replay(args) {
  const { body } = await post("replay", args, "application/x-ndjson");
  for await (const line of createInterface({ input: Readable.fromWeb(body) })) {
    const { event, error, message } = JSON.parse(line);
    if (error) throw Object.assign(new Error(message), { name: error });
    if (event) yield event;
  }
}

// With ids of your own, sending these again never makes a second copy.
const place = { user: "minh", agent: "support", thread: "ticket-7" };
const { position } = await call("append", {
  events: [
    { ...place, id: "1", role: "user", text: "Where is order 5512?" },
    { ...place, id: "2", type: "tool_call", data: { tool: "track", call_id: "a", arguments: { order: 5512 } } },
    { ...place, id: "3", type: "tool_result", data: { call_id: "a", result: "At the depot in Da Nang" } },
  ],
});
await call("remember", { user: "minh", key: "delivery", text: "Prefers evening deliveries" });
await call("sync", { position });

const [best] = await call("recall", { user: "minh", query: "when should we deliver?", tiers: ["semantic"] });
console.log("recalled:", best.text);

for await (const event of replay({ user: "minh" })) console.log("replayed:", event.type);

const { state } = await call("forget", { user: "minh", reference: "request-41" });
console.log("forgotten:", state);
