import { axis, byId, coloured, flagged, make, ticks } from "./dom.js";
import { listed, ms, spelled, stageLabel, whole } from "./wording.js";

// Top to bottom: each lane's name, which is a stage where there is one, and the spans in it.
const LANES = new Map(Object.entries({
  user: ["speech", "ignored"],
  partials: ["partial"],
  endpoint: ["pause", "endpoint"],
  turn_model: ["turn_model"],
  queue: [],
  asr: ["asr"],
  llm: ["generation", "llm"],
  chunk: ["chunk"],
  tool: ["tool"],
  tts: ["synthesis", "tts"],
  network: ["uplink", "downlink"],
  playout: ["playout"],
}));
const OTHER_LANES = new Map([
  ["user", ["User speaks", "user"]],
  ["partials", ["Partials", "asr"]],
  ["turn_model", ["Turn model", "endpoint"]],
  ["assistant", ["Reply plays", "assistant"]],
]);
const ZERO_LABELS = new Map(Object.entries({
  commit: "commit",
  request: "request",
  greeting: "greeting is due",
  say: "program speaks",
  tool: "late result",
  timeout: "caller is silent",
}));
const SOUNDS = ["playback", "filler", "apology"];
const TICK_PX = 75;
const SHORTEST_MS = 0.5;

for (const name of ["pointerover", "click"]) {
  byId("lanes").addEventListener(name, ({ target }) => (byId("pointed").textContent = target.closest("[title]")?.title ?? ""));
}

/** The stretch to draw, and `end`, where the turn is over. */
export function viewOf(turn, { spans, deadAir }, zoom) {
  const start = Math.min(0, ...spans.map((span) => span.start));
  const end = Math.max(100, turn.wait ?? 0, ...spans.map((span) => span.end), ...deadAir.flat());
  const isWhole = zoom === "whole" || turn.wait === null;
  const length = Math.max(turn.wait, 100);
  const first = isWhole ? start : Math.max(start, -0.5 * length);
  const last = isWhole ? end : 1.3 * length;
  const margin = 0.02 * (last - first);
  return { first: Math.round(first - margin), last: Math.round(last + margin), end: Math.max(end + margin, last) };
}

export function showWaterfall(turn, detail, budget, { first, last }) {
  const place = axis(first, last);
  const lanes = new Map([...LANES.keys()].map((name) => [name, []]));
  const put = (name, element) => lanes.set(name, lanes.get(name) ?? []).get(name).push(element);
  for (const span of detail.spans) {
    put(laneOf(span.name), place(spanBar(span), span.start, span.end));
    for (const at of span.marks) put(laneOf(span.name), place(make("i.token"), at));
  }
  for (const [start, end] of detail.deadAir) {
    const title = `dead air: ${ms(end - start)}`;
    put("assistant", place(Object.assign(make("i.bar.dead-air"), { title, role: "img", ariaLabel: title }), start, end));
  }
  for (const { stage, start, end, allowedUntil } of turn.withAllowance(detail.charges)) {
    if (end - start < SHORTEST_MS) continue;
    put(stage, place(make("i.bar.critical"), start, end));
    if (end > allowedUntil) put(stage, place(make("i.overrun"), allowedUntil, end));
  }
  const used = [...lanes].filter(([name, parts]) => parts.length || turn.stages.get(name) >= SHORTEST_MS);
  used.sort(([a], [b]) => (a === "assistant") - (b === "assistant"));
  byId("lanes").replaceChildren(...used.map(([name, parts]) => laneRow(name, parts, turn, budget)));

  const marked = ticks(first, last, Math.max(3, byId("timeline").clientWidth / TICK_PX));
  const grid = marked.map((at) => place(make("span.tick", make("span", at ? ms(at) : "0")), at));
  byId("moments").replaceChildren(...grid, ...moments(turn, place, last));
  byId("pointed").textContent = "";
}

/** Zero and first audio. */
function moments(turn, place, last) {
  const zero = make("span.moment.leftward", make("span", ZERO_LABELS.get(turn.source) ?? "speech ends"));
  if (turn.wait === null) return [place(zero, 0)];
  const heard = make("span.moment", make("span", "first audio", turn.isEstimated && make("small", " (estimated)")));
  heard.classList.toggle("estimated", turn.isEstimated);
  heard.classList.toggle("leftward", turn.wait > last - turn.wait);
  return [place(make("span.waited"), 0, turn.wait), place(zero, 0), place(heard, turn.wait)];
}

function laneOf(span) {
  return SOUNDS.includes(span) ? "assistant" : ([...LANES].find(([, spans]) => spans.includes(span))?.[0] ?? span);
}

function spanBar({ name, start, end, isDiscarded, isFinished, notes }) {
  const state = [isDiscarded && "discarded", !isFinished && "cut short", listed(notes)].filter(Boolean);
  const title = [`${spelled(name)}: ${ms(end - start)}, from ${whole(start)} to ${whole(end)}`, ...state].join(" · ");
  return Object.assign(make(isDiscarded ? "i.bar.discarded" : "i.bar"), { title, role: "img", ariaLabel: title });
}

function laneRow(name, parts, turn, budget) {
  const [label, colour] = OTHER_LANES.get(name) ?? [stageLabel(name), name];
  const line = turn.lineOf(name);
  const spent = turn.stages.get(name);
  const isCharged = spent >= SHORTEST_MS;
  const charge = isCharged ? flagged(make("span.charge", ms(spent)), turn.overruns.includes(line)) : make("span.charge.soft", spent !== undefined && "0");
  const limit = Object.hasOwn(budget, line) && (name === "chunk" ? "with LLM" : ms(budget[line]));
  return coloured(make("div.lane", make("span.name", label), make("div.track", ...parts), charge, make("span.allowance", limit)), colour);
}
