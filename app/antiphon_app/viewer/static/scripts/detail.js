import { byId, coloured, make } from "./dom.js";
import { isNumber } from "./turn.js";
import { ms, shown, spelled } from "./wording.js";

export function showDetail(detail) {
  const { sentence, line, blame } = detail.verdict;
  const [before, after] = blame ? sentence.split(blame) : [sentence];
  byId("verdict").replaceChildren(before, ...(blame ? [coloured(make("mark", blame), line), after] : []));
  const words = [
    ["user", "User", detail.transcript],
    ["assistant", "Reply", detail.reply],
    ["reason", "Ignored", detail.ignored],
    ["error", "Error", detail.error],
  ];
  byId("words").replaceChildren(
    ...words.filter(([, , text]) => text).map(([kind, label, text]) => make(`div.${kind}`, make("dt", label), make("dd", make("bdi", text)))),
    ...endpointReason(detail.endpoint),
  );
  byId("facts").replaceChildren(...factSheet("Metrics", detail.metrics), ...factSheet("Setup", detail.setup));
  byId("raw").querySelector("pre").textContent = JSON.stringify(detail.record, null, 2);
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
