import { CallError } from "./errors.js";
import { PeerSocket } from "./peer-socket.js";

const PATIENCE_MS = 5000;
const WATCH_MS = 1500; // a ping goes after two of these with nothing heard, and a line is dead after four
const RETRY_MS = [250, 500, 1000, 2000];
const MOST_RETRIES = 30; // about a minute, in which a server can restart
const ENDINGS = ["idle_limit", "call_length_limit"]; // coming back would defeat them
const LASTING_REFUSALS = ["invalid_api_key", "client_secret_expired", "origin_not_allowed", "host_not_allowed"];

/** A WebSocket that says why it was refused, notices when it has died, and comes back. */
export class Link {
  #url;
  #apiKey;
  #key = "";
  #on;
  #media;
  #socket = null;
  #watch;
  #closed = false;

  /** `on` has `opened()`, `event(event)`, `dropped()`, `waiting(error)` and `failed(error)`.
   * With `media`, it tries WebRTC first. */
  constructor(url, apiKey, on, media = null) {
    this.#media = media;
    this.#url = new URL(url, location.href).href.replace(/^http/, "ws");
    this.#apiKey = apiKey;
    this.#on = on;
  }

  /** Waits for a server that is starting; any other refusal is thrown. */
  async open() {
    await this.#fetchKey();
    while (!this.#closed && !(await this.#connect())) {
      const refusal = await this.#refusal();
      if (refusal?.code === "server_starting") {
        if (!this.#closed) this.#on.waiting(refusal);
        await sleep(1000);
      } else if (refusal) throw refusal;
      else if (this.#closed || (await this.#connect())) return; // the obstacle may have just gone
      else throw new CallError("websocket_blocked");
    }
  }

  get isOpen() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  get isWebRtc() {
    return this.#socket instanceof PeerSocket;
  }

  send(type, fields) {
    if (this.isOpen) this.#socket.send(JSON.stringify({ type, ...fields }));
  }

  close() {
    this.#closed = true;
    this.#abandon();
  }

  async #fetchKey() {
    let key = this.#apiKey;
    try {
      if (typeof key === "function") key = await key();
    } catch (cause) {
      throw Object.assign(new CallError("client_secret_failed"), { cause });
    }
    // A subprotocol may hold only a few kinds of character.
    this.#key = encodeURIComponent(key).replaceAll("(", "%28").replaceAll(")", "%29");
  }

  async #connect() {
    if (this.#media && globalThis.RTCPeerConnection) {
      if (await this.#until(new PeerSocket(this.#url, decodeURIComponent(this.#key), this.#media()))) return true;
      if (this.#closed) return false;
    }
    const protocols = this.#key ? ["realtime", `openai-insecure-api-key.${this.#key}`] : ["realtime"];
    return this.#until(new WebSocket(this.#url, protocols));
  }

  #until(socket) {
    this.#socket = socket;
    return new Promise((resolve) => {
      const timer = setTimeout(() => socket.close(), 2 * PATIENCE_MS);
      socket.addEventListener("close", () => resolve(false));
      socket.onopen = () => {
        clearTimeout(timer);
        this.#attend(socket);
        this.#on.opened();
        resolve(true);
      };
    });
  }

  #attend(socket) {
    let quiet = 0;
    socket.onclose = ({ reason }) => (reason === "hung_up" ? this.#on.ended() : this.#reconnect());
    socket.onmessage = ({ data }) => {
      quiet = 0;
      const event = JSON.parse(data);
      const { code, message } = event.error ?? {};
      if (ENDINGS.includes(code)) this.#on.failed(new CallError(code, message));
      else if (code === "server_stopping") this.#reconnect();
      else this.#on.event(event);
    };
    // After sleep or a change of network a dead socket still looks open.
    this.#watch = setInterval(() => {
      if (++quiet === 2) this.send("antiphon.ping");
      if (quiet === 4) this.#reconnect();
    }, WATCH_MS);
  }

  async #reconnect() {
    this.#abandon();
    this.#on.dropped();
    let error = new CallError("connection_lost");
    for (let tries = 0; tries < MOST_RETRIES && !this.#closed; tries++) {
      await sleep(RETRY_MS[tries] ?? RETRY_MS.at(-1));
      // Asking first spares the socket, whose every failure makes a browser delay the next attempt.
      const refusal = await this.#fetchKey().then(() => this.#refusal(), (failure) => failure);
      if (this.#closed || (!refusal && (await this.#connect()))) return;
      const isBusy = refusal?.code === "server_busy";
      if (isBusy && error.code !== refusal.code) this.#on.waiting(refusal);
      error = isBusy || LASTING_REFUSALS.includes(refusal?.code) ? refusal : new CallError("connection_lost");
      if (LASTING_REFUSALS.includes(error.code)) break;
    }
    if (!this.#closed) this.#on.failed(error);
  }

  /** A page cannot read a refused handshake, but a plain request is refused in the same way. */
  async #refusal() {
    try {
      const response = await fetch(this.#url.replace(/^ws/, "http"), {
        method: "OPTIONS", // unlike a GET, it carries Origin even to the page's own server
        headers: this.#key ? { Authorization: `Bearer ${this.#key}` } : {},
        signal: AbortSignal.timeout(PATIENCE_MS),
        cache: "no-store",
      });
      if (response.ok) return null;
      const { error } = await response.json();
      return new CallError(error.code, error.message);
    } catch {
      return new CallError("server_down");
    }
  }

  #abandon() {
    clearInterval(this.#watch);
    if (!this.#socket) return;
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
  }
}

function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}
