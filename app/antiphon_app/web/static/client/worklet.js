// Runs on the audio thread, at the device's rate. The main thread sees only 24 kHz.
import { JitterBuffer } from "./jitter-buffer.js";
import { RATE } from "./pcm.js";
import { Resampler } from "./resampler.js";

const PACKET = 0.02 * RATE;
const STEP = 0.002 * RATE;
const REPORT_EVERY_S = 0.1;

class Duplex extends AudioWorkletProcessor {
  #fromMicrophone = new Resampler(sampleRate, RATE);
  #toSpeaker = new Resampler(RATE, sampleRate);
  #buffer = new JitterBuffer();
  #packet = [];
  #ready = new Float32Array(0);
  #hadMicrophone = false;
  #reportedAt = 0;

  constructor() {
    super();
    this.port.onmessage = ({ data }) => {
      if (data.type === "play") return this.#buffer.push(data.item, data.samples);
      this.#buffer.stop();
      this.#report("stopped");
    };
  }

  process([[input]], [[output]]) {
    // The server counts silence in samples, so a microphone that has gone must go on as zeros.
    this.#hadMicrophone ||= Boolean(input);
    if (this.#hadMicrophone) this.#capture(input ?? new Float32Array(output.length));
    this.#play(output);
    return true;
  }

  #capture(input) {
    this.#packet.push(...this.#fromMicrophone.push(input));
    while (this.#packet.length >= PACKET) {
      this.port.postMessage({ type: "captured", samples: Float32Array.from(this.#packet.splice(0, PACKET)) });
    }
  }

  #play(output) {
    const { playing: wasPlaying, position: before } = this.#buffer;
    for (let filled = 0; filled < output.length; ) {
      if (!this.#ready.length) this.#ready = this.#toSpeaker.push(this.#buffer.pull(STEP));
      const part = this.#ready.subarray(0, output.length - filled);
      output.set(part, filled);
      filled += part.length;
      this.#ready = this.#ready.subarray(part.length);
    }
    const isDue = this.#buffer.playing !== wasPlaying || currentTime - this.#reportedAt >= REPORT_EVERY_S;
    if (isDue && this.#buffer.position !== before) this.#report("played", output.length / sampleRate);
  }

  #report(type, fromNow = 0) {
    const { item, position, underruns } = this.#buffer;
    this.#reportedAt = currentTime;
    this.port.postMessage({ type, item, ms: (1000 * position) / RATE, underruns, time: currentTime + fromNow });
  }
}

registerProcessor("antiphon-duplex", Duplex);
