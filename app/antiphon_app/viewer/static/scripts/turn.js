import { KNOWN_STAGES } from "./wording.js";

const SHARED_LINE = new Map([["llm", "first_text"], ["chunk", "first_text"]]);

export const isNumber = (value) => typeof value === "number" && Math.abs(value) < 1e15;
export const sum = (numbers) => [...numbers].reduce((total, number) => total + number, 0);
export const lineOf = (stage) => SHARED_LINE.get(stage) ?? stage;
export const totalBudget = (budget) => sum(Object.values(budget));

const textOrNone = (value) => (typeof value === "string" ? value : "");
const objectOrNone = (value) => (typeof value === "object" && value) || {};
const listOrNone = (value) => (Array.isArray(value) ? value : []);

/** In the order that a turn goes through them, with unknown ones last. */
export function inOrder(stages) {
  const present = new Set(stages);
  return [...new Set([...KNOWN_STAGES.filter((stage) => present.has(stage)), ...present])];
}

/** The stages as stretches of time, one after another. */
export function endToEnd(turn) {
  let at = 0;
  return [...turn.stages].filter(([, spent]) => spent > 0).map(([stage, spent]) => ({ stage, start: at, end: (at += spent) }));
}

/** Adds to each stretch the moment at which its line of the budget runs out. */
export function withAllowance(stretches, budget) {
  const left = new Map(Object.entries(budget));
  return stretches.map((stretch) => {
    const allowed = Math.max(0, left.get(lineOf(stretch.stage)) ?? Infinity);
    left.set(lineOf(stretch.stage), allowed - (stretch.end - stretch.start));
    return { ...stretch, allowedUntil: stretch.start + allowed };
  });
}

/** A record, with whatever it lacks or has in the wrong shape made empty. */
export class Turn {
  #spans;

  constructor(record, budget) {
    this.record = record;
    this.call = record.call_id;
    this.number = record.turn;
    this.outcome = record.outcome;
    this.time = Date.parse(textOrNone(record.time)) || 0;
    this.wait = record.first_audio_ms;
    this.wasWaitedFor = this.wait !== null && !["greeting", "tool", "timeout", "say"].includes(record.source);
    this.isEstimated = record.first_audio_source === "estimated";
    this.transcript = textOrNone(record.transcript);
    this.reply = textOrNone(record.reply);
    this.ignored = Array.isArray(record.ignored) ? record.ignored.map((words) => textOrNone(words) || "(no words)").join(" / ") : null;
    this.error = textOrNone(record.error);
    this.endpoint = objectOrNone(record.endpoint);
    this.metrics = objectOrNone(record.metrics);
    this.setup = objectOrNone(record.setup);
    const { file, zero_ms } = objectOrNone(record.recording);
    this.recording = textOrNone(file) && isNumber(zero_ms) ? { file, zero_ms } : null;
    this.key = JSON.stringify([this.call, this.number, this.time, this.wait]);

    const stages = new Map(Object.entries(objectOrNone(record.stages)));
    this.stages = new Map(inOrder(stages.keys()).map((stage) => [stage, stages.get(stage)]));
    this.lines = new Map();
    for (const [stage, spent] of this.stages) this.lines.set(lineOf(stage), (this.lines.get(lineOf(stage)) ?? 0) + spent);
    this.overruns = [...this.lines.keys()].filter((line) => this.lines.get(line) > budget[line]);

    const models = ["asr", "llm", "tts"].map((stage) => textOrNone(this.setup[stage]?.model));
    this.searchable = [`${this.call}-${this.number}`, this.transcript, this.reply, this.ignored, this.error, ...models].join(" ").toLowerCase();
  }

  get spans() {
    return (this.#spans ??= listOrNone(this.record.spans)
      .filter((span) => textOrNone(span?.name) && isNumber(span.start_ms))
      .map((span) => ({
        name: span.name,
        start: span.start_ms,
        end: isNumber(span.end_ms) ? Math.max(span.end_ms, span.start_ms) : span.start_ms,
        isFinished: isNumber(span.end_ms) && span.end_ms >= span.start_ms && !span.notes?.unfinished,
        isDiscarded: Boolean(span.discarded),
        notes: objectOrNone(span.notes),
        marks: listOrNone(span.marks_ms).filter(isNumber),
      })));
  }
}
