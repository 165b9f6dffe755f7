import { axis, byId, coloured, flagged, make, ticks } from "./dom.js";
import { PERCENTILES, histogram, percentile, sorted } from "./statistics.js";
import { totalBudget } from "./turn.js";
import { counted, inOrder, signed, stageLabel, whole } from "./wording.js";

const BINS = 48;

/** `predicted` gives each turn's first audio under the sliders, and is null while they are at rest. */
export function showHeadline(turns, predicted) {
  const waits = sorted(turns.filter((turn) => turn.wasWaitedFor).map((turn) => turn.wait));
  const foreseen = predicted && sorted(turns.map((turn) => predicted.get(turn)));
  const figures = PERCENTILES.map((rank) => ({ rank, now: percentile(waits, rank), then: foreseen && percentile(foreseen, rank) }));
  byId("percentiles").replaceChildren(
    ...figures.map(({ rank, now, then }) =>
      make("div", make("dt", `p${rank}`), make("dd", whole(now), now !== null && make("small", " ms")), then !== null && make("dd.predicted", `→ ${whole(then)}`)),
    ),
  );
  byId("forecast").replaceChildren(...forecast(figures));
}

function forecast([median, tail]) {
  if (median.then === null) return ["Move a slider to rerun the recorded spans."];
  const shifts = [median, tail].map(({ now, then }) => signed(then - now));
  if (shifts.every((shift) => shift === "0")) return ["No change at p50 or p95: this is not what the reply waits for."];
  return ["First audio ", make("b.predicted", `${shifts[0]} ms`), " at p50, ", make("b.predicted", `${shifts[1]} ms`), " at p95."];
}

export function showTally(turns) {
  const count = (test) => turns.filter(test).length;
  const parts = [
    [count((turn) => turn.overruns.length), "over budget"],
    [count((turn) => turn.wasCutIn), "cut into"],
    [count((turn) => turn.outcome === "interrupted"), "interrupted"],
    [count((turn) => turn.deadAir), "with dead air"],
    [count((turn) => turn.outcome === "failed"), "failed"],
    [count((turn) => turn.ranDry), "with underruns"],
    [count((turn) => turn.wait === null), "without audio"],
    [count((turn) => turn.wasWaitedFor && turn.isEstimated), "estimated"],
  ];
  const said = parts.filter(([number]) => number).map(([number, what]) => `${whole(number)} ${what}`.replaceAll(" ", "\u00a0"));
  byId("tally").textContent = [counted(turns.length, "turn"), ...said].join(" · ");
}

export function showSpreads(turns, budget) {
  const heard = turns.filter((turn) => turn.wasWaitedFor);
  const lines = new Set();
  for (const turn of heard) for (const line of turn.lines.keys()) lines.add(line);
  const rows = inOrder(lines).map((line) => ({
    line,
    label: stageLabel(line),
    limit: Object.hasOwn(budget, line) ? budget[line] : null,
    values: sorted(heard.map((turn) => turn.lines.get(line) ?? 0)),
    beyond: sorted(heard.map((turn) => turn.beyond.get(line) ?? 0)),
  }));
  const [limit, values] = [totalBudget(budget), sorted(heard.map((turn) => turn.wait))];
  rows.push({ line: null, label: "First audio", limit, values, beyond: values.map((wait) => wait - limit) });
  const last = 1.08 * Math.max(1, ...rows.flatMap(({ limit, values }) => [limit, percentile(values, 95)]));
  const place = axis(0, last);
  byId("spread-axis").replaceChildren(make("div.ruler", ...ticks(0, 0.95 * last, 4).map((at) => place(make("span", whole(at)), at))));
  byId("spreads").replaceChildren(...rows.map((row) => spreadRow(row, last)));
}

function spreadRow({ line, label, limit, values, beyond }, last) {
  const counts = histogram(values, last, BINS);
  const tallest = Math.max(1, ...counts);
  const bins = counts.map((count) => {
    const bin = make("i");
    bin.style.height = count ? `max(2px, ${(100 * count) / tallest}%)` : "0";
    return bin;
  });
  const chart = make("div.histogram", ...bins, limit !== null && axis(0, last)(make("span.limit"), limit));
  const row = make(
    "tr",
    make(line === null ? "th" : "th.stage", label),
    make("td", chart),
    ...PERCENTILES.map((rank) => flagged(make("td", whole(percentile(values, rank))), percentile(beyond, rank) >= 0.05)),
    make("td.soft", whole(limit)),
  );
  return line === null ? row : coloured(row, line);
}

/** The sentence opens with what to fix, up to a colon or a full stop, and names settings as `section.key`. */
export function showAdvice({ sentence, scope }) {
  const [, opening, rest] = sentence.match(/^([^:.]*[:.]?)(.*)$/s);
  const parts = rest.split(/\b((?:asr|llm|tts|turn|tools|server|budget)\.[a-z_]+)/);
  const words = parts.map((part, index) => (index % 2 ? make("code", part) : part));
  byId("advice").replaceChildren(make("b", opening), ...words, " ", make("small.soft", sentence && scope));
}
