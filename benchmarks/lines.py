"""The same recordings over each kind of line, as the caller hears them.

    python -m benchmarks.lines FOLDER [-n 12] [--loss 0.03 --jitter-ms 30] [LINE ...]

The engines are mocks of fixed delay. Each recording opens a call, and is played again over the reply.
Loss and jitter apply to the caller's packets, on WebRTC and SIP.
"""

import argparse
import asyncio
from pathlib import Path

import numpy as np

from antiphon_app.bench.clips import read_clips
from benchmarks.serving import serving
from tests.server.clients import free_port
from tests.transports.lines import phones

PHONES = {
    "websocket": phones.WebSocketPhone,
    "webrtc": phones.WebRtcPhone,
    "twilio": phones.TwilioPhone,
    "audiosocket": phones.AsteriskPhone,
    "sip": phones.SipPhone,
}
PATIENCE_S = 6
AT_ONCE = 3  # calls; from four on, the server reads its sockets in ticks
GAP_S = 0.4  # of silence, which is longer than any between the mock's words


async def call(phone, port, clip):
    """The wait, which is negative for a cut-in, and the time to fall silent when spoken over."""
    async with phone.calling(port):
        ended = phone.microphone.say(clip.audio) + clip.end_s
        try:
            wait_s = await asyncio.wait_for(phone.hears(), clip.end_s + PATIENCE_S) - ended
        except TimeoutError:
            return None, None
        if wait_s < 0:
            return wait_s, None
        await asyncio.sleep(0.6)
        phone.microphone.hush()
        silent_at = began = phone.microphone.say(clip.audio) + clip.start_s
        await asyncio.sleep(clip.start_s + 2)
    for start, end in phone.sounds:
        if start < silent_at + GAP_S:
            silent_at = max(silent_at, end)
    return wait_s, silent_at - began if silent_at > began else None


async def measure(line, port, clips, loss, jitter_s):
    room = asyncio.Semaphore(AT_ONCE)

    async def one(seed, clip):
        async with room:
            return await call(PHONES[line](loss, jitter_s, seed), port, clip)

    waits, stops = zip(*await asyncio.gather(*map(one, range(len(clips)), clips)), strict=True)
    answered = [wait for wait in waits if wait is not None and wait > 0]
    figures = [*np.percentile(answered, [50, 95]), np.median([stop for stop in stops if stop])]
    cut_into, unanswered = len(waits) - len(answered) - waits.count(None), waits.count(None)
    print(f"{line:12}{''.join(f'{1000 * s:9.0f}' for s in figures)}{cut_into:9}{unanswered:11}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("lines", nargs="*", default=list(PHONES), metavar="LINE")
    parser.add_argument("-n", type=int, default=12)
    parser.add_argument("--loss", type=float, default=0)
    parser.add_argument("--jitter-ms", type=float, default=0)
    arguments = parser.parse_intermixed_args()
    clips = read_clips(arguments.folder, arguments.n)
    ports = {"sip": phones.free_udp_port(), "audiosocket": free_port()}
    given = [f"{name}.port={port}" for name, port in ports.items()]
    with serving(*phones.TWILIO, *given, "server.workers=1", "turn.model=") as served:
        print(f"{'':12}{'p50 ms':>9}{'p95 ms':>9}{'stop ms':>9}{'cut into':>9}{'unanswered':>11}")
        for line in arguments.lines:
            port = ports.get(line, served.port)
            asyncio.run(measure(line, port, clips, arguments.loss, arguments.jitter_ms / 1000))


if __name__ == "__main__":
    main()
