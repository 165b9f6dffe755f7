import { axis, byId } from "./dom.js";
import { ms } from "./wording.js";

const KEY_STEPS_MS = { ArrowLeft: -100, ArrowRight: 100, PageDown: -1000, PageUp: 1000, Home: -Infinity, End: Infinity };

/** Plays a call's recording in step with the waterfall. Positions are ms from the turn's zero. */
export class Player {
  #audio = document.querySelector("audio");
  #head = byId("playhead");
  #turn = null;
  #sound = null;
  #view = null;
  #frame = 0;

  /** `widen` is called when the playhead runs out of view before the turn is over. */
  constructor(source, widen) {
    this.source = source;
    this.widen = widen;
    byId("play").addEventListener("click", () => this.#toggle());
    byId("waterfall").addEventListener("click", (event) => {
      const { left, width } = byId("timeline").getBoundingClientRect();
      if (!this.#head.hidden) this.#seek(this.#view.first + ((event.clientX - left) / width) * (this.#view.last - this.#view.first));
    });
    this.#head.addEventListener("keydown", (event) => {
      if (event.key === " ") this.#toggle();
      else if (event.key in KEY_STEPS_MS) this.#seek(this.#position + KEY_STEPS_MS[event.key]);
      else return;
      event.preventDefault();
    });
    // A hidden tab draws no frames, but must still stop at the end of the turn.
    for (const name of ["play", "pause", "timeupdate"]) this.#audio.addEventListener(name, () => this.#follow());
    this.#audio.addEventListener("loadedmetadata", () => {
      this.#offer(true, "");
      this.#seek(this.#view.first);
    });
    this.#audio.addEventListener("error", () => this.#offer(false, "The recording is missing or unreadable."));
  }

  show(turn, view) {
    this.#view = view;
    if (turn === this.#turn) return this.#draw();
    this.#turn = turn;
    this.#sound = turn.recording && this.source.sound(turn);
    this.#offer(false, turn.recording && !this.#sound ? this.source.whyNoRecording : "");
    if (this.#sound) this.#audio.src = this.#sound.address;
    else this.#audio.removeAttribute("src");
    this.#audio.load();
    this.#draw();
  }

  stop() {
    this.#audio.pause();
  }

  get #position() {
    return this.#audio.currentTime * 1000 - this.#sound.zero_ms;
  }

  #offer(isPlayable, note) {
    byId("play").hidden = this.#head.hidden = !isPlayable;
    byId("no-sound").textContent = note;
  }

  #seek(position) {
    const within = Math.min(Math.max(position, this.#view.first), this.#view.last);
    this.#audio.currentTime = Math.max(0, (this.#sound.zero_ms + within) / 1000);
    this.#draw();
  }

  #toggle() {
    if (!this.#audio.paused) return this.stop();
    const isInView = this.#position >= this.#view.first && this.#position < this.#view.last - 1;
    if (this.#audio.ended || !isInView) this.#seek(this.#view.first);
    this.#audio.play().catch(() => {}); // it rejects when another turn is chosen meanwhile
  }

  #follow() {
    cancelAnimationFrame(this.#frame);
    if (!this.#audio.paused && this.#sound) {
      if (this.#position >= this.#view.end) this.stop();
      else if (this.#position > this.#view.last) this.widen();
      this.#frame = requestAnimationFrame(() => this.#follow());
    }
    this.#draw();
  }

  #draw() {
    byId("play").textContent = this.#audio.paused ? "Play" : "Pause";
    if (this.#head.hidden) return;
    const { first, last } = this.#view;
    const position = Math.round(Math.min(Math.max(this.#position, first), last));
    axis(first, last)(this.#head, position);
    Object.assign(this.#head, { ariaValueMin: first, ariaValueMax: last, ariaValueNow: position, ariaValueText: ms(position) });
  }
}
