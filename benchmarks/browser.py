"""What the browser client adds to a call on loopback, device latency aside.

    python -m benchmarks.browser

The call page runs in Chromium against the real server with scripted engines. A synthesised question
loops in the microphone, so each of ten turns interrupts the reply before it, which is a steady tone.
A probe in the audio graph and a spy on the socket do the timing; the client's own reports play no part.
"""

import asyncio
import tempfile
from pathlib import Path

import numpy as np

from antiphon.settings import LogSettings
from antiphon_app.logs import configure_logs
from tests.support.engine_server import chat, speech, tone
from tests.support.server import running_server
from tests.web.chromium import browsing, record

TURNS = 10
QUESTION = "What time is it?"
SILENCE_S = 3.007  # no multiple of a packet, so that the question meets each part of one

PROBE = """
window.moments = [];
const note = (what) => moments.push([what, performance.now()]);

// Notes each start and end of sound. A microphone's sound lasts through its pauses.
const source = `registerProcessor("probe", class extends AudioWorkletProcessor {
  constructor({ processorOptions }) { super(); Object.assign(this, processorOptions); }
  process([[block = []]]) {
    if (block.some((sample) => Math.abs(sample) > this.floor)) this.last = currentTime;
    const on = currentTime - this.last <= this.hold;
    if (on !== Boolean(this.on)) this.port.postMessage((this.on = on));
    return true;
  }
})`;
let loaded;
const join = AudioNode.prototype.connect;
async function probe(node, name, processorOptions) {
  await (loaded ??= node.context.audioWorklet.addModule(
    URL.createObjectURL(new Blob([source], { type: "text/javascript" }))));
  const tap = new AudioWorkletNode(node.context, "probe", { processorOptions });
  tap.port.onmessage = ({ data }) => note(`${name} ${data ? "on" : "off"}`);
  join.call(node, tap);
  join.call(tap, node.context.destination);
}
AudioNode.prototype.connect = function (target) {
  if (target instanceof AudioDestinationNode) probe(this, "speaker", { floor: 0.01, hold: 0 });
  if (target instanceof AudioWorkletNode) probe(this, "microphone", { floor: 0.1, hold: 1 });
  return join.call(this, target);
};

window.WebSocket = class extends WebSocket {
  #item;
  #loudAt = -Infinity;
  constructor(...given) {
    super(...given);
    this.addEventListener("message", ({ data }) => {
      const { type, item_id } = JSON.parse(data);
      if (type === "antiphon.pause") note("pause");
      if (type === "response.output_audio.delta" && item_id !== this.#item) note("first packet");
      if (type === "response.output_audio.delta") this.#item = item_id;
    });
  }
  send(text) {
    super.send(text);
    const bytes = Uint8Array.from(atob(JSON.parse(text).audio ?? ""), (byte) => byte.charCodeAt(0));
    if (!new Int16Array(bytes.buffer).some((sample) => Math.abs(sample) > 0.1 * 32768)) return;
    if (performance.now() - this.#loudAt > 1000) note("sent");
    this.#loudAt = performance.now();
  }
};
"""

Moments = list[tuple[str, float]]


async def call() -> Moments:
    with tempfile.TemporaryDirectory() as folder:
        recording = await record(Path(folder) / "question.wav", SILENCE_S, QUESTION)
        async with running_server() as server, browsing(recording, bypass_csp=True) as page:
            server.engines.chat = chat("Noon.")
            server.engines.speech = speech(tone(8))
            await page.add_init_script(PROBE)
            await page.goto(server.http_url)
            await page.get_by_role("button", name="Call", exact=True).click()
            async with asyncio.timeout(TURNS * 10):
                while True:
                    await asyncio.sleep(1)
                    moments: Moments = await page.evaluate("moments")
                    if len(delays(moments, "pause", "speaker off")) >= TURNS:
                        return moments


def delays(moments: Moments, cause: str, effect: str) -> list[float]:
    """From each cause to the next effect, in milliseconds."""
    effects = [time for what, time in moments if what == effect]
    starts = [time for what, time in moments if what == cause and effects and time <= effects[-1]]
    return [min(time for time in effects if time >= start) - start for start in starts]


def main() -> None:
    configure_logs(LogSettings(level="warning"), calls=True)
    moments = asyncio.run(call())
    capture = delays(moments, "microphone on", "sent")[:TURNS]
    playback = delays(moments, "first packet", "speaker on")[:TURNS]
    stop = delays(moments, "pause", "speaker off")
    rows = {
        "microphone to socket": capture,
        "socket to loudspeaker": playback,
        "added to first audio": np.add(capture, playback),
        "pause event to silence": stop,
    }
    for name, values in rows.items():
        print(f"{name:24} median {np.median(values):5.1f} ms   worst {max(values):5.1f} ms")
    gaps = sum(what == "speaker off" for what, _ in moments) - len(stop)
    print(f"underruns in {TURNS} turns    {gaps}")


if __name__ == "__main__":
    main()
