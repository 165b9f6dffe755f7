import { axis, byId, coloured, flagged, make, ticks } from "./dom.js";
import { baseline } from "./predict.js";
import { walkBack } from "./steps.js";
import { lineOf } from "./turn.js";
import { listed, ms, spelled, stageLabel, whole } from "./wording.js";

// Top to bottom: each lane's name, which is a stage where there is one, and the spans in it.
const LANES = new Map(Object.entries({
  user: ["speech"],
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
const TICK_PX = 110;
const SHORTEST_PIECE_MS = 0.5;

for (const name of ["pointerover", "click"]) {
  byId("lanes").addEventListener(name, ({ target }) => (byId("pointed").textContent = target.closest("[title]")?.title ?? ""));
}

/** The stretch to draw, and `end`, where the turn is over. */
export function viewOf(turn, zoom) {
  const start = Math.min(0, ...turn.spans.map((span) => span.start));
  const end = Math.max(100, turn.wait ?? 0, ...turn.spans.map((span) => span.end));
  const isWhole = zoom === "whole" || turn.wait === null;
  const length = Math.max(turn.wait, 100);
  const first = isWhole ? start : Math.max(start, -0.5 * length);
  const last = isWhole ? end : 1.3 * length;
  const margin = 0.02 * (last - first);
  return { first: Math.round(first - margin), last: Math.round(last + margin), end: Math.max(end + margin, last) };
}

export function showWaterfall(turn, budget, { first, last }) {
  const place = axis(first, last);
  const lanes = new Map([...LANES.keys()].map((name) => [name, []]));
  const put = (name, element) => lanes.set(name, lanes.get(name) ?? []).get(name).push(element);
  for (const span of turn.spans) {
    put(laneOf(span.name), place(spanBar(span), span.start, span.end));
    for (const at of span.marks) put(laneOf(span.name), place(make("i.token"), at));
  }
  for (const { lane, start, end } of criticalPieces(turn)) {
    put(lane, place(make("i.bar.critical"), start, end));
  }
  const used = [...lanes].filter(([name, parts]) => parts.length || turn.stages.get(name) >= SHORTEST_PIECE_MS);
  used.sort(([a], [b]) => (a === "assistant") - (b === "assistant"));
  byId("lanes").replaceChildren(...used.map(([name, parts]) => laneRow(name, parts, turn, budget)));

  const marked = ticks(first, last, Math.max(3, byId("timeline").clientWidth / TICK_PX));
  const heard = `first audio${turn.isEstimated ? " (estimated)" : ""}`;
  const zero = { commit: "commit", request: "request" }[String(turn.record.source)] ?? "speech ends";
  byId("moments").replaceChildren(
    ...marked.map((at) => place(make("span.tick", make("span", at ? ms(at) : "0")), at)),
    place(make(turn.spans.some((span) => span.start < 0) ? "span.moment.zero" : "span.moment", make("span", zero)), 0),
    ...(turn.wait === null ? [] : [place(make("span.waited"), 0, turn.wait)]),
    ...(turn.wait === null ? [] : [place(heardLine(turn, heard, (turn.wait - first) / (last - first)), turn.wait)]),
  );
  byId("pointed").textContent = "";
}

function heardLine(turn, label, across) {
  const line = make("span.moment.heard", make("span", label));
  line.classList.toggle("estimated", turn.isEstimated);
  line.classList.toggle("late", across > 0.7 && turn.wait > 0);
  return line;
}

function laneOf(span) {
  return span === "playback" ? "assistant" : ([...LANES].find(([, spans]) => spans.includes(span))?.[0] ?? span);
}

function spanBar({ name, start, end, isDiscarded, isFinished, notes }) {
  const state = [isDiscarded && "discarded", !isFinished && "cut short", listed(notes)].filter(Boolean);
  const title = [`${spelled(name)}: ${ms(end - start)}, from ${whole(start)} to ${whole(end)}`, ...state].join(" · ");
  return Object.assign(make(isDiscarded ? "i.bar.discarded" : "i.bar"), { title, role: "img", ariaLabel: title });
}

/** Where the spans do not account for the stages, those are drawn end to end. */
function criticalPieces(turn) {
  const { steps, before } = baseline(turn);
  const pieces = [];
  if ([...turn.stages].every(([stage, spent]) => before.has(stage) || spent < 1)) {
    walkBack(steps, ({ name, stage, work, queued }, end) => {
      pieces.push({ lane: name === "turn_model" ? name : stage, start: end - work, end });
      pieces.push({ lane: "queue", start: end - work - queued, end: end - work });
    });
  } else {
    let at = 0;
    for (const [lane, spent] of turn.stages) pieces.push({ lane, start: at, end: (at += spent) });
  }
  return pieces.filter(({ start, end }) => end - start >= SHORTEST_PIECE_MS);
}

function laneRow(name, parts, turn, budget) {
  const [label, colour] = OTHER_LANES.get(name) ?? [stageLabel(name), name];
  const spent = turn.stages.get(name);
  const line = lineOf(name);
  const isOver = turn.overruns.includes(line) && spent >= SHORTEST_PIECE_MS;
  const charge = flagged(make("span.charge", spent >= SHORTEST_PIECE_MS ? ms(spent) : spent === undefined ? "" : "0"), isOver);
  if (isOver) charge.title = `${stageLabel(line)} has a budget of ${ms(budget[line])}`;
  charge.classList.toggle("soft", !(spent >= SHORTEST_PIECE_MS));
  return coloured(make("div.lane", make("span.name", label), make("div.track", ...parts), charge), colour);
}
