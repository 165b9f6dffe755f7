import { byId, coloured, make } from "./dom.js";
import { isNumber } from "./turn.js";
import { dateTime, ms, shown, spelled, stageActivity } from "./wording.js";

export function showDetail(turn, budget) {
  const outcome = spelled(turn.outcome);
  byId("identity").textContent = [`Turn ${turn.number} of ${turn.call}`, dateTime(turn.time), outcome].filter(Boolean).join(" · ");
  byId("verdict").replaceChildren(...verdict(turn, budget));
  const words = [
    ["user", "User", turn.transcript],
    ["assistant", "Reply", turn.reply],
    ["reason", "Ignored", turn.ignored],
    ["error", "Error", turn.error],
  ];
  byId("words").replaceChildren(
    ...words.filter(([, , text]) => text).map(([kind, label, text]) => make(`div.${kind}`, make("dt", label), make("dd", make("bdi", text)))),
    ...endpointReason(turn.endpoint),
  );
  byId("facts").replaceChildren(...factSheet("Metrics", turn.metrics), ...factSheet("Setup", turn.setup));
  byId("raw").querySelector("pre").textContent = JSON.stringify(turn.record, null, 2);
}

/** Names the worst overrun or, without one, the largest share of the wait. */
function verdict(turn, budget) {
  if (turn.wait === null) return [`Nothing was heard: ${spelled(turn.outcome)}.`];
  const total = `${turn.isEstimated ? "About " : ""}${ms(turn.wait)} to first audio`;
  const isOver = turn.overruns.length > 0;
  const weight = (line) => turn.lines.get(line) - (isOver ? budget[line] : 0);
  const [line] = (isOver ? turn.overruns : [...turn.lines.keys()]).toSorted((a, b) => weight(b) - weight(a));
  if (line === undefined) return [`${total}.`];
  const share = coloured(make("mark", `${ms(turn.lines.get(line))} ${stageActivity(line)}`), line);
  const over = `${weight(line) < 1 ? "just" : ms(weight(line))} over its budget`;
  return [`${total}, with `, share, ": ", isOver ? make("span.over", over) : "no stage over budget", "."];
}

function endpointReason({ wait_ms, why }) {
  const reason = [isNumber(wait_ms) && `asked for ${ms(wait_ms)} of silence`, typeof why === "string" && why].filter(Boolean);
  return reason.length ? [make("div.reason", make("dt", "Endpoint"), make("dd", reason.join(": ")))] : [];
}

function factSheet(title, values) {
  const facts = Object.entries(values).filter(([, value]) => value !== null);
  const rows = facts.map(([name, value]) => make("div", make("dt", spelled(name)), make("dd", shown(name, value))));
  return rows.length ? [make(`section.${title.toLowerCase()}`, make("h3", title), make("dl", ...rows))] : [];
}
