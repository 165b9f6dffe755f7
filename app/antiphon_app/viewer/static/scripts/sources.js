// Where turns come from: the file itself, or the server. Each tells `page` what it finds.
import { byId } from "./dom.js";
import { clockTime } from "./wording.js";

const POLL_MS = 1000;
const STALE_AFTER_MS = 4000; // with no start of an answer
const WHOLE_ANSWER_MS = 60_000;
const ADVICE_REST = 10; // times as long as the last advice took, so that a busy server is left alone
const KEY_NAME = "antiphon-key";

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

export class SavedSource {
  #address = null;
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
    show({ sentence: this.data.advice, scope: turns.length < this.data.rows.length ? "From all turns, unfiltered." : "" });
  }

  async detail({ call }) {
    const packed = bytesOf(JSON.parse(byId(`call-${this.data.calls.indexOf(call)}`).textContent));
    return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }

  sound({ clip }) {
    if (!clip) return null;
    URL.revokeObjectURL(this.#address);
    this.#address = URL.createObjectURL(new Blob([bytesOf(clip.wav)], { type: "audio/wav" }));
    return { address: this.#address, zero_ms: clip.zero_ms };
  }
}

export class LiveSource {
  #cursor = {};
  #question = null;
  #adviceDue = 0;
  #wantsSteps = false;
  isLive = true;
  whyNoRecording = "The recording is not in the recordings folder.";

  async start(page) {
    let [budget, heardAt] = [null, 0];
    page.say("Loading");
    for (;;) {
      const asksSteps = this.#wantsSteps;
      const { status, data } = await post("traces/rows", asksSteps ? { all_steps: true } : this.#cursor);
      if (status === 401) {
        page.lock();
        await askForKey();
        continue;
      }
      const isJudgedAnew = data && budget && budget !== JSON.stringify(data.budget);
      if (data) [budget, heardAt] = [JSON.stringify(data.budget), Date.now()];
      if (isJudgedAnew) {
        this.#cursor = {};
        page.forget();
        continue;
      }
      if (data) {
        this.#cursor = data.cursor;
        if (asksSteps) [this.#wantsSteps, page.skipped] = [false, 0];
        page.receive(data, "Live");
        this.#askForAdvice();
      } else {
        page.say(`Stale${heardAt ? ` since ${clockTime(heardAt)}` : ""}. Reconnecting`);
      }
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      if (document.hidden) await next(document, "visibilitychange");
    }
  }

  /** Has the next poll fetch every turn again, with what a forecast needs. */
  wantSteps() {
    this.#wantsSteps = true;
  }

  /** Waits for the next poll, so that typing in a filter does not keep the server busy. */
  advise(turns, show, isUrgent) {
    this.#question = { turns, show };
    if (isUrgent && this.#adviceDue < Infinity) this.#adviceDue = 0;
    if (isUrgent) show({ sentence: "", scope: "" });
  }

  async #askForAdvice() {
    if (!this.#question || performance.now() < this.#adviceDue) return;
    const [question, began] = [this.#question, performance.now()];
    this.#adviceDue = Infinity;
    const { data } = await post("traces/summary", question.turns.map((turn) => turn.id), "json", WHOLE_ANSWER_MS);
    this.#adviceDue = performance.now() + ADVICE_REST * (performance.now() - began);
    if (!data) return;
    question.show({ sentence: data.sentence, scope: "" });
    if (question === this.#question) this.#question = null;
  }

  async detail(request) {
    return (await post("traces/call", request)).data;
  }

  /** Downloads a call or a turn. Returns what went wrong, if anything. */
  async save(request, name) {
    const { data, status } = await post("traces/call", request, "blob");
    if (!data) return status === 422 ? "These traces hold no words to make a scenario from." : "The server did not send the file.";
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(data), download: `${name}.${request.form}` }).click();
    return "";
  }

  /** The address differs for each turn, or the browser would keep the shorter file of an earlier one. */
  sound({ recording: { file, zero_ms }, number }) {
    const [, name] = file.match(/^recordings\/(\w[\w.-]*)$/) ?? [];
    return name ? { address: `traces/recordings/${name}?turn=${number}&at=${Date.now()}`, zero_ms } : null;
  }
}

async function post(address, value, kind = "json", patience = STALE_AFTER_MS) {
  const key = sessionStorage.getItem(KEY_NAME);
  const headers = key ? { Authorization: `Bearer ${encodeURIComponent(key)}` } : {};
  const giveUp = new AbortController();
  let timer = setTimeout(() => giveUp.abort(), patience);
  try {
    const response = await fetch(address, { method: "POST", headers, body: JSON.stringify(value), signal: giveUp.signal });
    clearTimeout(timer);
    timer = setTimeout(() => giveUp.abort(), WHOLE_ANSWER_MS);
    return { status: response.status, data: response.ok ? await response[kind]() : null };
  } catch {
    return {};
  } finally {
    clearTimeout(timer);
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
