import { byId } from "./dom.js";
import { clockTime, spelled, stageLabel } from "./wording.js";

const filterForm = byId("filters");
const MOST_CALLS_LISTED = 200; // the rest are found by searching

export function onFilter(listener) {
  filterForm.addEventListener("input", listener);
  filterForm.addEventListener("reset", () => setTimeout(listener)); // the fields clear after the event
  filterForm.addEventListener("submit", (event) => event.preventDefault());
}

export function offerFilters(turns, budget) {
  const calls = new Map(turns.map((turn) => [turn.call, `${clockTime(turn.time)} ${turn.call}`]));
  const outcomes = [...new Set(turns.map((turn) => turn.outcome))].sort();
  const lines = Object.keys(budget).map((line) => [line, `${stageLabel(line)} over budget`]);
  offer("call", "All calls", [...calls].slice(0, MOST_CALLS_LISTED));
  offer("outcome", "All outcomes", outcomes.map((outcome) => [outcome, spelled(outcome)]));
  offer("overrun", "Any speed", [["*", "Over budget"], ...lines]);
}

function offer(name, everything, choices) {
  const select = filterForm.elements[name];
  const chosen = select.value;
  const options = new Map([["", everything], ...choices]);
  if (!options.has(chosen)) options.set(chosen, chosen);
  // Replacing the options would close a menu that is open.
  if ([...options.keys()].join() === [...select.options].map((option) => option.value).join()) return;
  select.replaceChildren(...[...options].map(([value, label]) => new Option(label, value)));
  select.value = chosen;
}

export function filtered(turns) {
  const { text, call, outcome, overrun } = Object.fromEntries(new FormData(filterForm));
  const words = text.toLowerCase().split(/\s+/);
  return turns.filter(
    (turn) =>
      (!call || turn.call === call) &&
      (!outcome || turn.outcome === outcome) &&
      (!overrun || (overrun === "*" ? turn.overruns.length : turn.overruns.includes(overrun))) &&
      words.every((word) => turn.searchable.includes(word)),
  );
}
