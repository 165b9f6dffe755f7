const ZERO_CROSSINGS = 24; // each side of the sinc; at 24 kHz that is 1 ms of delay
const CUTOFF = 0.88; // of the lower Nyquist frequency, so that the filter has closed by then

/** Converts a stream between two sample rates with a polyphase windowed sinc, in blocks of any size. */
export class Resampler {
  #up;
  #down;
  #filters;
  #kept;
  #phase = 0;

  constructor(fromRate, toRate) {
    const common = gcd(fromRate, toRate);
    this.#up = toRate / common;
    this.#down = fromRate / common;
    const band = Math.min(1, toRate / fromRate);
    const half = Math.ceil(ZERO_CROSSINGS / band);
    this.#filters = Array.from({ length: this.#up }, (_, at) => lowPass(half, band * CUTOFF, at / this.#up));
    this.#kept = new Float32Array(half - 1);
  }

  /** Takes the next samples, and returns as many as can be made so far. */
  push(samples) {
    const input = new Float32Array(this.#kept.length + samples.length);
    input.set(this.#kept);
    input.set(samples, this.#kept.length);
    const taps = this.#filters[0].length;
    const room = (input.length - taps + 1) * this.#up - this.#phase;
    const output = new Float32Array(Math.max(0, Math.ceil(room / this.#down)));
    let at = this.#phase; // in steps of 1 / up input samples
    for (let made = 0; made < output.length; made++, at += this.#down) {
      const filter = this.#filters[at % this.#up];
      const start = Math.floor(at / this.#up);
      let sum = 0;
      for (let tap = 0; tap < taps; tap++) sum += filter[tap] * input[start + tap];
      output[made] = sum;
    }
    this.#kept = input.subarray(Math.floor(at / this.#up));
    this.#phase = at % this.#up;
    return output;
  }
}

function lowPass(half, cutoff, shift) {
  return Float32Array.from({ length: 2 * half }, (_, tap) => {
    const x = Math.PI * (tap - (half - 1) - shift);
    const blackman = 0.42 + 0.5 * Math.cos(x / half) + 0.08 * Math.cos((2 * x) / half);
    return blackman * (x ? Math.sin(cutoff * x) / x : cutoff);
  });
}

function gcd(a, b) {
  return b ? gcd(b, a % b) : a;
}
