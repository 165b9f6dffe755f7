import { byId } from "./dom.js";
import { clockTime, spelled, stageLabel } from "./wording.js";

const filterForm = byId("filters");

export function onFilter(listener) {
  filterForm.addEventListener("input", listener);
  filterForm.addEventListener("reset", () => setTimeout(listener)); // the fields clear after the event
  filterForm.addEventListener("submit", (event) => event.preventDefault());
}

export const filterValues = () => Object.fromEntries(new FormData(filterForm));

export function setFilters(values) {
  for (const field of filterForm.elements) {
    if (!field.name) continue;
    const value = values.get(field.name) ?? "";
    if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value, value));
    field.value = value;
  }
}

export function offerFilters(turns, budget) {
  const starts = new Map(turns.map((turn) => [turn.call, turn.time]));
  const outcomes = [...new Set(turns.map((turn) => turn.outcome))].sort();
  const lines = [...Object.keys(budget), "tool"].map((line) => [line, `${stageLabel(line)} over budget`]);
  offer("call", "All calls", [...starts].map(([call, time]) => [call, `${clockTime(time)} ${call}`]));
  offer("outcome", "All outcomes", outcomes.map((outcome) => [outcome, spelled(outcome)]));
  offer("overrun", "Any speed", [["*", "Over budget"], ...lines]);
}

function offer(name, everything, choices) {
  const select = filterForm.elements[name];
  const chosen = select.value;
  const options = new Map([["", everything], ...choices]);
  if (!options.has(chosen)) options.set(chosen, chosen);
  // Replacing the options would close a menu that is open.
  if ([...options.values()].join() === [...select.options].map((option) => option.text).join()) return;
  select.replaceChildren(...[...options].map(([value, label]) => new Option(label, value)));
  select.value = chosen;
}

export function filtered(turns) {
  const { text, call, outcome, overrun } = filterValues();
  const words = text.toLowerCase().split(/\s+/);
  return turns.filter(
    (turn) =>
      (!call || turn.call === call) &&
      (!outcome || turn.outcome === outcome) &&
      (!overrun || (overrun === "*" ? turn.overruns.length : turn.overruns.includes(overrun))) &&
      words.every((word) => turn.searchable.includes(word)),
  );
}
