const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0, signDisplay: "negative" });
const FINE = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DATE = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });

// Stages and budget lines: the label, and what the reply was waiting for.
const STAGE_WORDS = new Map([
  ["endpoint", ["Endpoint", "waiting for the end of the turn"]],
  ["queue", ["Queue", "waiting for a free core"]],
  ["asr", ["ASR", "transcribing"]],
  ["llm", ["LLM", "waiting for the first token"]],
  ["chunk", ["Chunk", "waiting for enough tokens to speak"]],
  ["first_text", ["First text", "waiting for the LLM's first speakable text"]],
  ["tool", ["Tool", "waiting for a tool"]],
  ["tts", ["TTS", "synthesising the first audio"]],
  ["network", ["Network", "on the network"]],
  ["playout", ["Playout", "in leading silence and the client's buffer"]],
]);

export const KNOWN_STAGES = [...STAGE_WORDS.keys()];
export const stageLabel = (stage) => STAGE_WORDS.get(stage)?.[0] ?? stage;
export const stageActivity = (stage) => STAGE_WORDS.get(stage)?.[1] ?? `in ${stage}`;

export const whole = (number) => (number === null ? "–" : WHOLE.format(number).replace("-", "−"));
export const ms = (number) => `${whole(number)}\u00a0ms`;
export const signed = (number) => (Math.round(number) > 0 ? "+" : "") + whole(number);
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const clockTime = (time) => (time ? CLOCK.format(time) : "");
export const dateTime = (time) => (time ? DATE.format(time) : "");

export function spelled(name) {
  return name.replace(/_ms$/, "").replaceAll("_", " ").replace(/\b(asr|llm|tts|rtf)\b/g, (word) => word.toUpperCase());
}

/** Any value of a record, with the unit that its name ends in. */
export function shown(name, value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number") return (value >= 100 ? whole(value) : FINE.format(value)) + (name.endsWith("_ms") ? "\u00a0ms" : "");
  return typeof value === "object" ? listed(value) : value;
}

export function listed(values) {
  const present = Object.entries(values ?? {}).filter(([, value]) => value !== null && value !== "");
  return present.map(([name, value]) => `${spelled(name)} ${shown(name, value)}`).join(", ");
}
