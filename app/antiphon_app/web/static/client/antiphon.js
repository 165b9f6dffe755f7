// A voice call to an Antiphon server. docs/browser.md describes the API.
import { AudioDevices, NoDevices } from "./audio.js";
import { CallError } from "./errors.js";
import { Link } from "./link.js";
import { decode, encode } from "./pcm.js";
import { Transcript } from "./transcript.js";

export { CallError };

const HOME = new URL("../../v1/realtime", import.meta.url);
const UNSETTLED = ["interrupted", "cancelled", "hung_up"]; // outcomes after which an answer may still be due

/** Dispatches `state`, `caption`, `problem` and `server` events, each with its value as `detail`. */
export class Call extends EventTarget {
  #transcript = new Transcript((caption) => this.#emit("caption", caption));
  #audio = null;
  #link = null;
  #state = "idle";
  #muted = false;
  #userSpeaks = false;
  #reply = null; // {id, audible, paused}, until it ends or is flushed
  #owesReply = false; // until its answer begins, so that a turn outlives a dropped connection

  /** Call it within a user gesture. It rejects with a CallError; after a hang-up it goes on with the history. */
  async start({ url = HOME, apiKey = "", microphone = "", speaker = "", transport = "websocket", iceServers = [] } = {}) {
    if (this.#link) return;
    const problem = (error) => this.#emit("problem", error);
    const isTypedOnly = microphone === false && !globalThis.AudioWorklet;
    const audio = (this.#audio = isTypedOnly ? new NoDevices() : new AudioDevices({
      captured: (samples) => link.isWebRtc || link.send("input_audio_buffer.append", { audio: encode(samples) }),
      played: (report) => this.#played(report),
      problem,
    }));
    const link = (this.#link = new Link(url, apiKey, {
      opened: () => this.#opened(),
      event: (event) => this.#receive(event),
      dropped: () => this.#cutOff("reconnecting"),
      waiting: problem,
      ended: () => {
        this.hangUp();
        this.dispatchEvent(new CustomEvent("ended"));
      },
      failed: (error) => {
        this.hangUp();
        problem(error);
      },
    }, transport === "webrtc" && !isTypedOnly ? () => ({ ...audio.streams(), iceServers }) : null));
    const isCurrent = () => link === this.#link;
    audio.mute(this.#muted);
    this.#enter("connecting");
    try {
      await audio.open();
      // A call is still of use without the chosen devices: it can be typed into, or use the default.
      if (isCurrent() && microphone !== false) await audio.useMicrophone(microphone).catch(problem);
      if (isCurrent() && speaker) await audio.useSpeaker(speaker).catch(problem);
      await link.open();
    } catch (error) {
      if (!isCurrent()) return;
      this.hangUp();
      throw error;
    }
  }

  hangUp() {
    if (this.#link?.isOpen) this.#owesReply = false;
    this.#link?.close();
    this.#audio?.close();
    this.#link = this.#audio = null;
    this.#cutOff("idle");
  }

  /** Takes a typed turn. Without a connection, it is answered once there is one. */
  say(text) {
    const item = this.#transcript.type(text);
    this.#owesReply = true;
    this.send("conversation.item.create", { item });
    this.send("response.create");
  }

  interrupt() {
    if (!this.#reply) return;
    this.#owesReply = false;
    this.#dropReply();
    this.send("response.cancel");
    this.#showTurn();
  }

  /** Sends any client event of the protocol. */
  send(type, fields = {}) {
    this.#link?.send(type, fields);
  }

  async useMicrophone(deviceId = "") {
    await this.#audio?.useMicrophone(deviceId);
  }

  async useSpeaker(deviceId = "") {
    await this.#audio?.useSpeaker(deviceId);
  }

  get state() {
    return this.#state;
  }

  get transport() {
    return this.#link?.isOpen ? (this.#link.isWebRtc ? "webrtc" : "websocket") : null;
  }

  get captions() {
    return this.#transcript.captions;
  }

  get levels() {
    return this.#audio?.levels ?? { input: 0, output: 0 };
  }

  get hasMicrophone() {
    return this.#audio?.hasMicrophone ?? false;
  }

  get muted() {
    return this.#muted;
  }

  set muted(muted) {
    this.#muted = muted;
    this.#audio?.mute(muted);
  }

  #opened() {
    this.send("antiphon.hello");
    if (this.#audio instanceof NoDevices) this.send("session.update", { session: { output_modalities: ["text"] } });
    const { history } = this.#transcript;
    for (const item of history) this.send("conversation.item.create", { item });
    if (this.#owesReply && history.at(-1)?.role === "user") this.send("response.create");
    this.#showTurn();
  }

  #receive(event) {
    const reply = this.#reply?.id === event.item_id ? this.#reply : null;
    switch (event.type) {
      case "response.output_item.added":
        this.#reply = { id: event.item.id, audible: false, paused: false };
        break;
      case "response.output_audio.delta":
        if (reply) this.#audio.play(reply.id, decode(event.delta));
        break;
      case "response.output_audio_transcript.delta":
        if (this.#reply && this.#link.isWebRtc) this.#becomeAudible();
        break;
      case "antiphon.pause":
      case "antiphon.resume":
        if (reply) reply.paused = event.type === "antiphon.pause";
        if (reply?.paused) this.#audio.stop();
        break;
      case "antiphon.flush":
        if (reply) this.#dropReply();
        break;
      case "response.output_audio.done":
      case "response.output_text.done":
        if (reply) this.#reply = null;
        break;
      case "input_audio_buffer.speech_started":
      case "input_audio_buffer.speech_stopped":
        this.#userSpeaks = event.type.endsWith("started");
        this.#owesReply = true;
        break;
      case "antiphon.trace":
        if (!UNSETTLED.includes(event.trace.outcome)) this.#owesReply = false;
        break;
      case "error":
        // An interruption may cross with the reply's own end.
        if (event.error.code === "response_cancel_not_active") break;
        this.#emit("problem", new CallError(event.error.code, event.error.message));
    }
    this.#showTurn();
    this.#transcript.receive(event);
    this.#emit("server", event);
  }

  #played({ item, ms, underruns }) {
    if (item !== this.#reply?.id) return;
    this.send("antiphon.playback", { item_id: item, played_ms: ms, underruns });
    if (ms > 0) this.#becomeAudible();
    this.#showTurn();
  }

  #becomeAudible() {
    if (!this.#reply.audible) this.#owesReply = false;
    this.#reply.audible = true;
  }

  #dropReply() {
    this.#reply = null;
    this.#audio?.stop();
  }

  #cutOff(state) {
    this.#dropReply();
    this.#userSpeaks = false;
    this.#transcript.cutOff();
    this.#enter(state);
  }

  #showTurn() {
    if (this.#userSpeaks || this.#reply?.paused) this.#enter("hearing");
    else if (this.#reply) this.#enter(this.#reply.audible ? "speaking" : "thinking");
    else if (this.#link) this.#enter("listening");
  }

  #enter(state) {
    if (state !== this.#state) this.#emit("state", (this.#state = state));
  }

  #emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
