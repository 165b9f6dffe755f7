const TRANSCRIPTION = "conversation.item.input_audio_transcription";
const MOST_REPLAYED = 100;

/**
 * The conversation, as captions: `{id, role, text, settled, done, trace}`.
 * `settled` is the start of `text` that is certain: the user's stable words, or the reply's heard ones.
 */
export class Transcript {
  #captions = new Map();
  #changed;
  #uncommitted = null; // speech that has stopped, and may prove to hold no words
  #lastReply = null;

  constructor(changed) {
    this.#changed = changed;
  }

  get captions() {
    return [...this.#captions.values()];
  }

  /** What a new connection must be told, as the protocol's items. */
  get history() {
    return this.captions.filter(({ settled }) => settled).slice(-MOST_REPLAYED).map(toItem);
  }

  /** Adds what the user typed, and returns it as an item. */
  type(text) {
    const id = crypto.getRandomValues(new Uint32Array(2)).join(""); // randomUUID needs a secure page
    return toItem(this.#update(`item_${id}`, "user", whole(text)));
  }

  /** The connection has gone, so no more words will come. */
  cutOff() {
    for (const { id, role, text, done } of this.captions) {
      if (!done) this.#update(id, role, role === "user" ? whole(text) : { done: true });
    }
  }

  receive(event) {
    const id = event.item_id;
    switch (event.type) {
      case "antiphon.partial":
        if (this.#captions.get(id)?.done) return;
        return this.#update(id, "user", { text: event.text, settled: event.stable });
      case "input_audio_buffer.speech_stopped":
        return (this.#uncommitted = id);
      case "input_audio_buffer.committed":
        this.#uncommitted = null;
        return this.#update(id, "user", {}); // takes its place ahead of the reply
      case `${TRANSCRIPTION}.completed`:
      case `${TRANSCRIPTION}.failed`:
        return this.#update(id, "user", whole(event.transcript ?? ""));
      case "response.output_audio_transcript.delta": {
        const text = ((this.#captions.get(id)?.text ?? "") + event.delta).trimStart();
        return this.#update(id, "assistant", { text });
      }
      case "response.output_text.delta": {
        const text = ((this.#captions.get(id)?.text ?? "") + event.delta).trimStart();
        return this.#update(id, "assistant", { text, settled: text });
      }
      case "response.output_text.done":
        return this.#update(id, "assistant", whole(event.text));
      case "antiphon.heard":
        return this.#update(id, "assistant", { settled: event.text });
      case "response.output_audio_transcript.done":
        this.#lastReply = id;
        return this.#update(id, "assistant", { settled: event.transcript, done: true });
      case "antiphon.trace":
        return this.#endTurn(event.trace);
    }
  }

  #endTurn(trace) {
    if (this.#captions.has(this.#uncommitted)) this.#update(this.#uncommitted, "user", whole(""));
    if (this.#lastReply) this.#update(this.#lastReply, "assistant", { trace });
    this.#uncommitted = this.#lastReply = null;
  }

  #update(id, role, fields) {
    const before = this.#captions.get(id) ?? { id, role, text: "", settled: "", done: false, trace: null };
    const caption = { ...before, ...fields };
    this.#captions.set(id, caption);
    this.#changed(caption);
    return caption;
  }
}

function whole(text) {
  return { text, settled: text, done: true };
}

function toItem({ id, role, settled }) {
  const content = [{ type: role === "user" ? "input_text" : "output_text", text: settled }];
  return { type: "message", id, role, content };
}
