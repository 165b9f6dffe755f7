// Where turns come from: the file itself, or the server. Each tells `page` what it finds.
import { byId } from "./dom.js";

const POLL_MS = 1000;
const KEY_NAME = "antiphon-key";

export class SavedSource {
  #addresses = new Map();
  isLive = false;

  constructor(element) {
    this.data = JSON.parse(element.textContent);
    element.remove();
    this.whyNoRecording = `The recording was missing, or beyond this file's ${this.data.most_recording_mb} MB.`;
  }

  start(page) {
    page.receive(this.data, "Saved");
  }

  advise(turns, show) {
    const isFiltered = turns.length < Math.min(this.data.records.length, this.data.most_turns);
    show({ sentence: this.data.advice, scope: isFiltered ? "From all turns, unfiltered." : "" });
  }

  recording(file) {
    if (!this.#addresses.has(file) && Object.hasOwn(this.data.recordings, file)) {
      const text = atob(this.data.recordings[file]);
      const bytes = new Uint8Array(text.length);
      for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
      this.#addresses.set(file, URL.createObjectURL(new Blob([bytes], { type: "audio/wav" })));
    }
    return this.#addresses.get(file);
  }
}

export class LiveSource {
  #cursor = {};
  #advisedTurns = 0;
  #question = null;
  isLive = true;
  whyNoRecording = "The recording is not in the recordings folder.";

  async start(page) {
    page.say("Loading");
    for (;;) {
      const { status, data } = await post("traces/turns", JSON.stringify(this.#cursor));
      if (status === 401) {
        page.lock();
        await askForKey();
        continue;
      }
      if (data) {
        this.#cursor = data.cursor;
        this.#advisedTurns = data.advised_turns;
        page.receive(data, "Live");
        await this.#askForAdvice();
      } else {
        page.say("Reconnecting");
      }
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      if (document.hidden) await next(document, "visibilitychange");
    }
  }

  /** Waits for the next poll, so that typing in a filter does not keep the server busy. */
  advise(turns, show) {
    this.#question = { heard: turns.filter((turn) => turn.wait !== null), show };
  }

  async #askForAdvice() {
    if (!this.#question) return;
    const { heard, show } = this.#question;
    this.#question = null;
    const newest = heard.sort((a, b) => b.time - a.time).slice(0, this.#advisedTurns);
    const { data } = await post("traces/advice", newest.map((turn) => JSON.stringify(turn.record)).join("\n"));
    show({ sentence: data?.sentence ?? "", scope: newest.length < heard.length ? `From the newest ${newest.length} turns.` : "" });
  }

  recording(file) {
    const [, name] = file.match(/^recordings\/(\w[\w.-]*)$/) ?? [];
    return name && `traces/recordings/${name}`;
  }
}

async function post(address, body) {
  const key = sessionStorage.getItem(KEY_NAME);
  const headers = key ? { Authorization: `Bearer ${encodeURIComponent(key)}` } : {};
  try {
    const response = await fetch(address, { method: "POST", headers, body });
    return { status: response.status, data: response.ok ? await response.json() : null };
  } catch {
    return {};
  }
}

async function askForKey() {
  byId("wrong-key").hidden = !sessionStorage.getItem(KEY_NAME);
  byId("key").focus();
  await next(byId("locked"), "submit");
  sessionStorage.setItem(KEY_NAME, byId("key").value.trim());
  byId("locked").reset();
}

const next = (target, name) => new Promise((resolve) => target.addEventListener(name, resolve, { once: true }));

byId("locked").addEventListener("submit", (event) => event.preventDefault());
