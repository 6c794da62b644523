import { call } from "./api.js";
import { badge, el, number, section, table } from "./dom.js";

const figure = (name, value, alarming) => el(".card.padded", el("p.meta", name), el(alarming && value ? "p.figure.alarm" : "p.figure", number(value)));

export default {
  title: "Status",
  about: "How far the workers are behind the log, across all tenants.",
  live: true,
  async render() {
    const status = await call("status");
    const lags = Object.entries(status.lag);
    const problems = [...Object.entries(status.troubles).map(([job, why]) => `${job}: ${why}`), ...status.warnings];
    return [
      problems.map((text) => el("p.problem", text)),
      el(
        ".figures",
        figure("Entries behind", lags.reduce((sum, [, lag]) => sum + lag, 0)),
        figure("Overdue erasures", status.overdue_erasures, true),
        figure("Refused deletions", status.refused_deletions, true),
        figure("Dead letters", status.dead_letters, true),
      ),
      section(
        `Lag of this ${status.kind} home`,
        table(lags, {
          Processor: ([name]) => name,
          State: ([, lag]) => (lag ? badge("behind", "warn") : badge("up to date", "good")),
          "#Entries": ([, lag]) => number(lag),
        }),
      ),
    ];
  },
};
