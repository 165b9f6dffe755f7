// The spans that first audio waited for, as a graph. This and predict.js mirror antiphon/trace/what_if.py.
import { isNumber, sum } from "./turn.js";

const STAGE_OF_SPAN = new Map(Object.entries({
  uplink: "network",
  pause: "endpoint",
  turn_model: "endpoint",
  asr: "asr",
  endpoint: "endpoint",
  llm: "llm",
  chunk: "chunk",
  tts: "tts",
  downlink: "network",
  playout: "playout",
}));
const WAITS_FOR = {
  pause: ["uplink"],
  turn_model: ["pause", "uplink"],
  asr: ["pause", "endpoint", "uplink"],
  silence: ["uplink"],
  endpoint: ["asr", "turn_model", "silence", "pause", "uplink"],
  llm: ["asr", "uplink"],
  chunk: ["llm"],
  tts: ["chunk", "llm"],
  downlink: ["tts", "endpoint"],
  playout: ["downlink", "tts", "endpoint"],
};
const ROUNDING_MS = 0.2;
const HANDOVER_MS = 5; // work that starts this soon after another ends was started by it

/** Each step comes after those that it waits for, which `after` gives by position. The last is first audio. */
export function stepsOf(turn) {
  const spans = lastOfEachKind(turn);
  if (!turn.stages.size || !spans.playout) return [];
  const waits = { ...WAITS_FOR };
  const gate = spans.endpoint;
  if (gate) {
    // The gate's span is split into the silence that was asked for, and the moment it took to notice.
    const ends = ["pause", "asr", "turn_model"].map((name) => spans[name]?.end ?? 0);
    const evidence = Math.max(0, ...ends.filter((end) => end <= gate.end + ROUNDING_MS));
    const silence = isNumber(turn.endpoint.wait_ms) ? Math.min(gate.end, gate.start + turn.endpoint.wait_ms) : gate.end;
    if (!["commit", "request"].includes(turn.record.source)) spans.silence = { start: gate.start, end: silence, notes: {} };
    spans.endpoint = { start: Math.min(Math.max(silence, evidence), gate.end), end: gate.end, notes: {} };
    if (turn.setup.turn?.speculate === false || gate.end > Math.max(...ends) + HANDOVER_MS) waits.llm = [...waits.llm, "endpoint"];
  }
  const steps = [];
  const position = (name) => steps.findIndex((step) => step.name === name);

  function add(name, waiting) {
    const start = Math.max(spans[name].start, 0);
    const end = Math.max(spans[name].end, 0);
    const after = (waits[name] ?? []).filter((other) => !waiting.includes(other) && spans[other]?.end <= start + ROUNDING_MS);
    for (const other of after) if (position(other) < 0) add(other, [...waiting, name]);
    const ready = Math.max(0, ...after.map((other) => spans[other].end));
    const { queued_ms } = spans[name].notes;
    const work = end - start - (isNumber(queued_ms) ? Math.min(queued_ms, end - start) : 0);
    const stage = STAGE_OF_SPAN.get(name) ?? "endpoint";
    steps.push({ name, stage, after: after.map(position), queued: end - ready - work, work });
  }

  add("playout", []);
  return steps;
}

function lastOfEachKind(turn) {
  const heard = sum(turn.stages.values()) + 1;
  const spans = {};
  for (const span of turn.spans) {
    const isUsable = STAGE_OF_SPAN.has(span.name) && span.isFinished && !span.isDiscarded && span.end <= heard;
    if (isUsable && !(spans[span.name]?.end > span.end)) spans[span.name] = span;
  }
  return spans;
}

/** When each step ends, if it starts as soon as it may. */
export function endsOf(steps) {
  const ends = [];
  for (const step of steps) {
    let ready = 0;
    for (const other of step.after) ready = Math.max(ready, ends[other]);
    ends.push(ready + step.queued + step.work);
  }
  return ends;
}

/** Walks back from first audio, always through the step that finished last. */
export function walkBack(steps, visit) {
  const ends = endsOf(steps);
  for (let at = steps.length - 1; at >= 0; ) {
    const { after } = steps[at];
    visit(steps[at], ends[at]);
    at = after.length ? after.reduce((latest, other) => (ends[other] > ends[latest] ? other : latest)) : -1;
  }
}
