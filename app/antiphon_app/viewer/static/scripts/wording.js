const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0, signDisplay: "negative" });
const FINE = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });
const DATE = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });

// Stages and lines of the budget.
const STAGE_LABELS = new Map(Object.entries({
  endpoint: "Endpoint",
  queue: "Queue",
  asr: "ASR",
  first_text: "First text",
  llm: "LLM",
  chunk: "Chunk",
  tool: "Tool",
  tts: "TTS",
  network: "Network",
  playout: "Playout",
}));

export const stageLabel = (stage) => STAGE_LABELS.get(stage) ?? stage;

/** In the order that a turn goes through them, with unknown ones last. */
export function inOrder(stages) {
  const present = new Set(stages);
  return [...new Set([...[...STAGE_LABELS.keys()].filter((stage) => present.has(stage)), ...present])];
}

export const whole = (number) => (number === null ? "–" : WHOLE.format(number).replace("-", "−"));
export const ms = (number) => `${whole(number)}\u00a0ms`;
export const signed = (number) => (Math.round(number) > 0 ? "+" : "") + whole(number);
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const clockTime = (time) => (time ? `${DAY.format(time)} ${CLOCK.format(time)}` : "");
export const minutes = (length) => `${Math.floor(length / 60_000)}:${String(Math.floor(length / 1000) % 60).padStart(2, "0")}`;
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
