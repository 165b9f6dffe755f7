import { RATE } from "./pcm.js";

const FADE = 0.005 * RATE;
const LEAST_CUSHION = 0.04 * RATE;
const MOST_CUSHION = 0.4 * RATE;

/**
 * Holds one reply's audio between the network and the loudspeaker.
 *
 * Playback starts once a cushion has arrived, or has been waited for. The server sends in a burst whatever
 * it has, so on a good link that takes no time. An underrun doubles the cushion; a clean reply shrinks it.
 */
export class JitterBuffer {
  item = null;
  position = 0; // how far into the item's samples playback is; those thrown away count once later ones play
  underruns = 0;
  playing = false;
  #cushion = LEAST_CUSHION;
  #packets = [];
  #received = 0;
  #queued = 0;
  #waited = 0;
  #ranDry = false;
  #gain = 0;
  #tail = []; // the fade-out after a stop

  push(item, samples) {
    if (item !== this.item) this.#begin(item);
    // Nothing marks a reply's last packet, so running dry proves an underrun only when more follows.
    if (this.#ranDry) {
      this.#ranDry = false;
      this.underruns++;
      this.#cushion = Math.min(2 * this.#cushion, MOST_CUSHION);
    }
    if (samples.length) this.#packets.push({ samples, start: this.#received, next: 0 });
    this.#received += samples.length;
    this.#queued += samples.length;
  }

  /** Fades out, and throws away the rest. */
  stop() {
    if (this.playing) {
      this.#queued = Math.min(this.#queued, FADE);
      this.#tail = Array.from({ length: this.#queued }, () => this.#take());
    }
    this.#packets = [];
    this.#queued = this.#waited = this.#gain = 0;
    this.#ranDry = false;
  }

  /** The next `count` samples for the loudspeaker, silence included. */
  pull(count) {
    if (!this.playing && this.#queued) {
      this.playing = Math.max(this.#queued, this.#waited) >= this.#cushion;
      this.#waited = this.playing ? 0 : this.#waited + count;
    }
    const block = new Float32Array(count);
    for (let at = 0; at < count; at++) block[at] = (this.#tail.shift() ?? 0) + (this.playing ? this.#take() : 0);
    return block;
  }

  #take() {
    const packet = this.#packets[0];
    const sample = packet.samples[packet.next++];
    if (packet.next === packet.samples.length) this.#packets.shift();
    this.position = packet.start + packet.next;
    this.#queued--;
    // Rises after every start and falls before every end, so that neither clicks.
    this.#gain = Math.min(1, this.#gain + 1 / FADE, this.#queued / FADE);
    this.playing = this.#queued > 0;
    this.#ranDry = !this.playing;
    return sample * this.#gain;
  }

  #begin(item) {
    this.stop();
    if (!this.underruns) this.#cushion = Math.max(0.75 * this.#cushion, LEAST_CUSHION);
    this.item = item;
    this.position = this.underruns = this.#received = 0;
  }
}
