import { byId } from "./dom.js";

const STATES = {
  idle: ["Ready", "Call to talk, or type a message."],
  connecting: ["Connecting", "Allow the microphone if the browser asks."],
  listening: ["Listening", "Go ahead."],
  hearing: ["Hearing you", "Take your time."],
  thinking: ["Thinking", "The reply is on its way."],
  speaking: ["Speaking", "Talk over it to interrupt."],
  reconnecting: ["Reconnecting", "Nobody can hear you for now. The conversation is kept."],
};
// A screen reader is told about the line, but not about each turn: it would talk over them.
const ANNOUNCEMENTS = { idle: "Call ended", connecting: "Connecting", reconnecting: "Connection lost. Reconnecting" };
const QUIETEST_DB = -55;
const LOUDEST_DB = -15;
const METER_MS = 80; // CSS smooths the steps, which keeps the thread free for audio packets

let meter;

export function showStatus(call) {
  const { state } = call;
  const lacksMicrophone = !(call.hasMicrophone || ["idle", "connecting"].includes(state));
  const isUnheard = call.muted || lacksMicrophone;
  const [name, hint] = describe(call);
  if (state !== document.body.dataset.state) announce(ANNOUNCEMENTS[state] ?? "Connected");
  document.body.dataset.state = state;
  document.body.toggleAttribute("data-unheard", isUnheard || state === "reconnecting");
  byId("state").textContent = name;
  byId("hint").textContent = hint;
  byId("call").textContent = state === "idle" ? "Call" : "Hang up";
  byId("mute").ariaPressed = lacksMicrophone ? null : call.muted;
  byId("mute").ariaLabel = byId("mute").title = lacksMicrophone ? "Turn the microphone on" : "Mute";
  byId("interrupt").ariaDisabled = !["thinking", "speaking"].includes(state);
  clearTimeout(meter);
  showLevels(call);
}

function describe({ state, muted, hasMicrophone }) {
  if (state === "listening" && !hasMicrophone) return ["Connected", "Type, or turn the microphone on."];
  if (state === "listening" && muted) return ["Muted", "Antiphon cannot hear you."];
  if (state === "speaking" && (muted || !hasMicrophone)) return ["Speaking", "Type or press stop to interrupt."];
  return STATES[state];
}

function announce(text) {
  if (byId("announcer").textContent !== text) byId("announcer").textContent = text;
}

function showLevels(call) {
  for (const [side, level] of Object.entries(call.levels)) {
    const share = (20 * Math.log10(level) - QUIETEST_DB) / (LOUDEST_DB - QUIETEST_DB);
    byId("voices").style.setProperty(`--${side}`, Math.min(1, Math.max(0, share)).toFixed(2));
  }
  if (call.state !== "idle") meter = setTimeout(showLevels, METER_MS, call);
}
