import { CallError } from "./errors.js";

const PATIENCE_MS = 5000;
const RETRY_MS = [250, 500, 1000, 2000];
const MOST_RETRIES = 30; // about a minute, in which a server can restart

/** A WebSocket that says why it was refused, notices when it has died, and comes back. */
export class Link {
  #url;
  #key;
  #on;
  #socket = null;
  #watch;
  #closed = false;

  /** `on` has `opened()`, `event(event)`, `dropped()`, `waiting(error)` and `failed(error)`. */
  constructor(url, apiKey, on) {
    this.#url = new URL(url, location.href).href.replace(/^http/, "ws");
    // A subprotocol may hold only a few kinds of character.
    this.#key = encodeURIComponent(apiKey).replaceAll("(", "%28").replaceAll(")", "%29");
    this.#on = on;
  }

  /** Waits for a server that is starting; any other refusal is thrown. */
  async open() {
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

  send(type, fields) {
    if (this.isOpen) this.#socket.send(JSON.stringify({ type, ...fields }));
  }

  close() {
    this.#closed = true;
    this.#abandon();
  }

  #connect() {
    const protocols = this.#key ? ["realtime", `openai-insecure-api-key.${this.#key}`] : ["realtime"];
    const socket = (this.#socket = new WebSocket(this.#url, protocols));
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
    socket.onclose = () => this.#reconnect();
    socket.onmessage = ({ data }) => {
      quiet = 0;
      this.#on.event(JSON.parse(data));
    };
    // After sleep or a change of network a dead socket still looks open, and a page cannot send a ping.
    // An empty update is always answered.
    this.#watch = setInterval(() => {
      if (++quiet === 2) this.send("session.update", { session: {} });
      if (quiet === 4) this.#reconnect();
    }, PATIENCE_MS);
  }

  async #reconnect() {
    this.#abandon();
    this.#on.dropped();
    let refusal;
    for (let tries = 0; tries < MOST_RETRIES && refusal?.code !== "invalid_api_key"; tries++) {
      await sleep(RETRY_MS[tries] ?? RETRY_MS.at(-1));
      // Asking first spares the socket, whose every failure makes a browser delay the next attempt.
      refusal = await this.#refusal();
      if (this.#closed || (!refusal && (await this.#connect()))) return;
    }
    const error = refusal?.code === "invalid_api_key" ? refusal : new CallError("connection_lost");
    if (!this.#closed) this.#on.failed(error);
  }

  /** A page cannot read a refused handshake, but a plain GET is refused in the same way. */
  async #refusal() {
    try {
      const response = await fetch(this.#url.replace(/^ws/, "http"), {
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
