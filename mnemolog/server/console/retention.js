import { call, scope } from "./api.js";
import { badge, day, el, empty, fields, moment, number, section, table } from "./dom.js";

const SHOWN = 100;
const TONES = { hidden: "warn", held: "procedural", erased: "good" };
const opened = new Set(); // so that a receipt stays open across refreshes

const tally = (counts) =>
  Object.entries(counts)
    .filter(([, many]) => many)
    .map(([name, many]) => `${name.replaceAll("_", " ")}: ${number(many)}`)
    .join(", ") || "nothing";

function erasure({ id, state, overdue, counts, waiting_for, receipt }) {
  const ontoggle = ({ target }) => (target.open ? opened.add(id) : opened.delete(id));
  return el(
    "details.card",
    { open: opened.has(id), ontoggle },
    el(
      "summary.meta",
      badge(state, TONES[state]),
      overdue && badge("overdue", "bad"),
      el("b", `Scope: ${receipt.scope.join(" and ")}`),
      el("span", moment(receipt.requested_at)),
      el("span.far", state === "hidden" ? `Waiting for ${waiting_for}` : "Receipt"),
    ),
    fields({
      Id: el("code", id),
      Matched: tally(counts),
      Due: moment(receipt.due_at),
      Erased: receipt.erased_at && moment(receipt.erased_at),
      Removed: tally(receipt.removed),
      Checked: tally(receipt.checked),
      "Held by": receipt.holds.join(", "),
      "Not checked": el("ul", receipt.not_checked.map((place) => el("li", place))),
    }),
  );
}

const SCHEDULES = {
  Tier: (row) => el("b", row.tier),
  "Lives in": (row) => row.lives_in,
  Goes: (row) => row.goes,
  "#Records": (row) => number(row.records),
  "#On hold": (row) => number(row.on_hold),
  "Next expiry": (row) => (row.next_expiry ? day(row.next_expiry) : "—"),
};
const HOLDS = { Reason: (hold) => hold.reason, Scope: (hold) => hold.scope.join(" and "), Placed: (hold) => moment(hold.placed_at) };

// Counting reads the head of every record, so the table is not part of each refresh.
let counted = { at: 0 };
function schedules() {
  if (counted.tenant !== scope.tenant || Date.now() - counted.at > 60_000) counted = { tenant: scope.tenant, at: Date.now(), rows: call("retention") };
  return counted.rows;
}

export default {
  title: "Retention",
  about: "How long each tier is kept, and how far each erasure has come.",
  live: true,
  async render() {
    const [rows, erasures, holds] = await Promise.all([schedules(), call("erasures"), call("holds")]);
    const listed = erasures.reverse().sort((a, b) => (a.state === "erased") - (b.state === "erased"));
    return [
      section("Schedules", table(rows, SCHEDULES), el("p.meta", `Owner of this policy: ${rows[0].owner}`)),
      holds.length > 0 && section("Legal holds", table(holds, HOLDS)),
      section(
        "Erasures",
        listed.length ? listed.slice(0, SHOWN).map(erasure) : empty("Nobody has asked for one."),
        listed.length > SHOWN && el("p.meta", `${SHOWN} of ${number(listed.length)}, the unfinished first.`),
      ),
    ];
  },
};
