const GATHER_WITHIN_MS = 1000;
const CONNECT_WITHIN_MS = 5000;

/** A WebRTC call that looks like a WebSocket: events go over its data channel, and audio beside them. */
export class PeerSocket extends EventTarget {
  onopen = null;
  onmessage = null;
  onclose = null;
  #peer;
  #channel;
  #timer;
  #closed = false;

  /** `media` has the `iceServers`, the microphone's `stream`, and `play(stream)` for the reply's. */
  constructor(url, key, media) {
    super();
    const peer = (this.#peer = new RTCPeerConnection({ iceServers: media.iceServers }));
    peer.addTrack(media.stream.getAudioTracks()[0], media.stream);
    peer.ontrack = ({ streams }) => media.play(streams[0]);
    peer.onconnectionstatechange = () => peer.connectionState === "failed" && this.close();
    this.#channel = peer.createDataChannel("oai-events");
    this.#channel.onopen = () => {
      clearTimeout(this.#timer);
      this.onopen?.();
    };
    this.#channel.onclose = () => this.close();
    this.#channel.onmessage = (message) => {
      if (JSON.parse(message.data).type === "antiphon.hung_up") this.close("hung_up");
      else this.onmessage?.(message);
    };
    this.#timer = setTimeout(() => this.close(), CONNECT_WITHIN_MS);
    this.#negotiate(url, key, media.iceServers.length > 0).catch(() => this.close());
  }

  get readyState() {
    return this.#channel.readyState === "open" ? WebSocket.OPEN : WebSocket.CLOSED;
  }

  send(text) {
    this.#channel.send(text);
  }

  close(reason = "") {
    if (this.#closed) return;
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#peer.close();
    this.dispatchEvent(new Event("close"));
    this.onclose?.({ reason });
  }

  async #negotiate(url, key, hasServers) {
    const address = new URL(url.replace(/^ws/, "http"));
    address.pathname += "/calls";
    await this.#peer.setLocalDescription();
    // The server takes no later candidates, and only a relay's are worth waiting for.
    if (hasServers) await this.#gathered();
    const response = await fetch(address, {
      method: "POST",
      headers: { "Content-Type": "application/sdp", ...(key && { Authorization: `Bearer ${key}` }) },
      body: this.#peer.localDescription.sdp,
    });
    if (!response.ok) throw new Error(`the offer was answered with ${response.status}`);
    await this.#peer.setRemoteDescription({ type: "answer", sdp: await response.text() });
  }

  #gathered() {
    return new Promise((resolve) => {
      this.#peer.onicecandidate = ({ candidate }) => candidate || resolve();
      setTimeout(resolve, GATHER_WITHIN_MS);
    });
  }
}
