export const isNumber = (value) => typeof value === "number" && Math.abs(value) < 1e15;
export const sum = (numbers) => [...numbers].reduce((total, number) => total + number, 0);
export const totalBudget = (budget) => sum(Object.values(budget));

const textOrNone = (value) => (typeof value === "string" ? value : "");
const objectOrNone = (value) => (typeof value === "object" && value) || {};
const listOrNone = (value) => (Array.isArray(value) ? value : []);

/** A turn in the list, from a row of viewer/tables.py. */
export class Turn {
  #searchable;
  #stages;

  constructor(row) {
    Object.assign(this, row);
    this.id = `${row.call}-${row.number}`;
    this.beyond = new Map(row.beyond);
    this.lines = new Map();
    for (const [, line, spent] of row.charged) this.lines.set(line, (this.lines.get(line) ?? 0) + spent);
  }

  get stages() {
    return (this.#stages ??= new Map(this.charged.map(([stage, , spent]) => [stage, spent])));
  }

  lineOf(stage) {
    return this.charged.find(([name]) => name === stage)?.[1] ?? stage;
  }

  get searchable() {
    const troubles = [this.wasCutIn && "cut-in", this.deadAir && "dead air", this.ranDry && "underrun"].filter(Boolean);
    return (this.#searchable ??= [this.id, this.outcome, this.transcript, this.words, ...troubles].join(" ").toLowerCase());
  }

  /** First audio, if each step took `timeOf(its slider, its time)`. */
  waitWith(timeOf) {
    const ends = [];
    for (const [slider, time, after] of this.steps) ends.push(Math.max(0, ...after.map((at) => ends[at])) + timeOf(slider, time));
    return this.wait + (ends.at(-1) ?? 0) - sum(this.stages.values());
  }

  /** The stages as stretches of time, one after another. */
  get endToEnd() {
    let at = 0;
    return [...this.stages].filter(([, spent]) => spent > 0).map(([stage, spent]) => ({ stage, start: at, end: (at += spent) }));
  }

  /** Adds to each stretch the moment from which its line is over budget. */
  withAllowance(stretches) {
    const left = new Map(this.overruns.map((line) => [line, this.lines.get(line) - this.beyond.get(line)]));
    return stretches.map((stretch) => {
      const line = this.lineOf(stretch.stage);
      const allowed = Math.max(0, left.get(line) ?? Infinity);
      left.set(line, allowed - (stretch.end - stretch.start));
      return { ...stretch, allowedUntil: stretch.start + allowed };
    });
  }
}

/** A turn that has been opened. Whatever its record lacks or has in the wrong shape is made empty. */
export class TurnDetail {
  constructor(detail) {
    const { record } = Object.assign(this, detail);
    this.transcript = textOrNone(record.transcript);
    this.reply = textOrNone(record.reply);
    this.ignored = Array.isArray(record.ignored) ? record.ignored.map((words) => textOrNone(words) || "(no words)").join(" / ") : null;
    this.error = textOrNone(record.error);
    this.endpoint = objectOrNone(record.endpoint);
    this.metrics = objectOrNone(record.metrics);
    this.setup = objectOrNone(record.setup);
    const { file, zero_ms } = objectOrNone(record.recording);
    this.recording = textOrNone(file) && isNumber(zero_ms) ? { file, zero_ms } : null;
    const spans = listOrNone(record.spans).filter((span) => textOrNone(span?.name) && isNumber(span.start_ms));
    // Release 0.1 ended a failed engine's span only when the apology had been said.
    const failedAt = spans.find((span) => span.name === "apology")?.start_ms ?? Infinity;
    this.spans = spans.map((span) => {
      const isFinished = isNumber(span.end_ms) && span.end_ms >= span.start_ms && !span.notes?.unfinished;
      const end = isNumber(span.end_ms) ? span.end_ms : span.name === "tool" && isNumber(record.end_ms) ? record.end_ms : span.start_ms;
      return {
        name: span.name,
        start: span.start_ms,
        end: Math.max(isFinished || span.name === "apology" ? end : Math.min(end, failedAt), span.start_ms),
        isFinished,
        isDiscarded: Boolean(span.discarded),
        notes: objectOrNone(span.notes),
        marks: listOrNone(span.marks_ms).filter(isNumber),
      };
    });
  }
}
