import { CallError } from "./errors.js";

const VOICE = { channelCount: 1, echoCancellation: true, noiseSuppression: true, autoGainControl: true };

/** The microphone and the loudspeaker, for the length of one call. Create it within a user gesture. */
export class AudioDevices {
  #context;
  #node;
  #on;
  #meters;
  #source = null;
  #outgoing = null; // for WebRTC, as is the next
  #incoming = null;
  #muted = false;
  #requests = 0;
  #reports = new Set();

  /** `on` has `captured(samples)`, `played({item, ms, underruns})` and `problem(error)`. */
  constructor(on) {
    if (!globalThis.AudioWorklet) throw new CallError("insecure_origin");
    this.#on = on;
    // At the device's own rate: Firefox refuses a microphone at any other.
    const context = (this.#context = new AudioContext({ latencyHint: "interactive" }));
    this.#meters = { input: new AnalyserNode(context), output: new AnalyserNode(context) };
    context.onstatechange = () => this.#wake(); // sleep, or a phone call, suspends it
    context.onerror = () => this.useSpeaker("").catch(on.problem); // the chosen loudspeaker has gone
    this.#wake();
  }

  async open() {
    await this.#context.audioWorklet.addModule(new URL("worklet.js", import.meta.url)).catch(() => {
      throw new CallError("server_down");
    });
    const mono = { channelCount: 1, channelCountMode: "explicit", outputChannelCount: [1] };
    this.#node = new AudioWorkletNode(this.#context, "antiphon-duplex", mono);
    this.#node.port.onmessage = ({ data }) => this.#receive(data);
    this.#node.onprocessorerror = () => this.#on.problem(new CallError("speaker_failed"));
    this.#node.connect(this.#context.destination);
    this.#node.connect(this.#meters.output);
  }

  close() {
    this.#requests++;
    this.#releaseMicrophone();
    this.#forgetReports();
    if (this.#node) this.#node.port.onmessage = null;
    this.#context.onstatechange = null;
    this.#context.close();
  }

  async useMicrophone(deviceId) {
    if (!navigator.mediaDevices?.getUserMedia) throw new CallError("insecure_origin");
    const request = ++this.#requests;
    this.#releaseMicrophone(); // phones open only one at a time
    const audio = deviceId ? { ...VOICE, deviceId: { exact: deviceId } } : VOICE;
    const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
      const denied = ["NotAllowedError", "SecurityError"].includes(error.name);
      throw new CallError(denied ? "microphone_denied" : "microphone_missing");
    });
    const [track] = stream.getAudioTracks();
    if (request !== this.#requests) return track.stop(); // overtaken while the browser was asking
    track.enabled = !this.#muted;
    track.onended = () => this.useMicrophone("").catch(this.#on.problem); // unplugged: try the default
    this.#source = this.#context.createMediaStreamSource(stream);
    this.#source.connect(this.#node);
    this.#source.connect(this.#meters.input);
    if (this.#outgoing) this.#source.connect(this.#outgoing);
  }

  /** A stream of whichever microphone is in use, and a way to play one on the chosen loudspeaker. */
  streams() {
    this.#outgoing ??= new MediaStreamAudioDestinationNode(this.#context, { channelCount: 1 });
    this.#source?.connect(this.#outgoing);
    const play = (stream) => {
      this.#incoming?.node.disconnect();
      // Chrome decodes a remote track only while an element has it.
      const element = Object.assign(new Audio(), { srcObject: stream, muted: true, autoplay: true });
      this.#incoming = { element, node: new MediaStreamAudioSourceNode(this.#context, { mediaStream: stream }) };
      this.#incoming.node.connect(this.#context.destination);
      this.#incoming.node.connect(this.#meters.output);
    };
    return { stream: this.#outgoing.stream, play };
  }

  async useSpeaker(deviceId) {
    await this.#context.setSinkId?.(deviceId).catch(() => {
      throw new CallError("speaker_failed");
    });
    this.#wake();
  }

  get hasMicrophone() {
    return this.#source !== null;
  }

  get levels() {
    return { input: level(this.#meters.input), output: level(this.#meters.output) };
  }

  mute(muted) {
    this.#muted = muted;
    for (const track of this.#tracks) track.enabled = !muted;
  }

  play(item, samples) {
    this.#node.port.postMessage({ type: "play", item, samples }, [samples.buffer]);
  }

  stop() {
    this.#node?.port.postMessage({ type: "stop" });
  }

  #receive(message) {
    if (message.type === "captured") return this.#on.captured(message.samples);
    if (message.type === "stopped") {
      // What the device already holds will be heard, so this position is final and can go at once.
      this.#forgetReports();
      return this.#on.played(message);
    }
    const timer = setTimeout(() => {
      this.#reports.delete(timer);
      this.#on.played(message);
    }, this.#msUntilHeard(message.time));
    this.#reports.add(timer);
  }

  #msUntilHeard(time) {
    const { contextTime, performanceTime } = this.#context.getOutputTimestamp?.() ?? {};
    if (performanceTime) return 1000 * (time - contextTime) - (performance.now() - performanceTime);
    return 1000 * (time - this.#context.currentTime + (this.#context.outputLatency ?? 0));
  }

  #forgetReports() {
    this.#reports.forEach((timer) => clearTimeout(timer));
    this.#reports.clear();
  }

  get #tracks() {
    return this.#source?.mediaStream.getTracks() ?? [];
  }

  #releaseMicrophone() {
    for (const track of this.#tracks) track.stop();
    this.#source?.disconnect();
    this.#source = null;
  }

  #wake() {
    if (["running", "closed"].includes(this.#context.state)) return;
    // This fails while the system holds the device, which changes the state again when it lets go.
    this.#context.resume().catch(() => {});
  }
}

function level(analyser) {
  const samples = new Float32Array(analyser.fftSize);
  analyser.getFloatTimeDomainData(samples);
  return Math.sqrt(samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length);
}

/** Stands in for the devices on a page that is not secure, where a call can only be typed. */
export class NoDevices {
  hasMicrophone = false;
  levels = { input: 0, output: 0 };

  async open() {}
  async useSpeaker() {}
  close() {}
  mute() {}
  stop() {}

  async useMicrophone() {
    throw new CallError("insecure_origin");
  }
}
