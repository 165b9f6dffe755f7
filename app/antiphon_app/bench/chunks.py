"""`antiphon bench chunks`: one text through /v1/speak, cut into chunks of each size in turn."""

import asyncio
import json
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from antiphon_app.bench.figures import Figures, percentiles
from antiphon_app.simulate.loudspeaker import Loudspeaker
from antiphon_app.simulate.realtime_caller import Target, decode_audio
from antiphon_app.terminal.dialling import dial
from antiphon_app.terminal.errors import CallError

PATIENCE_S = 120  # for any one message

TEXTS = {
    "en": (
        "When the ferry finally left the harbour, the rain had stopped and the gulls were already following "
        "us out to sea. We found two seats near the window, shared a flask of tea, and watched the town grow "
        "smaller behind us. By the time the island came into view, nobody on board could remember why we had "
        "been so worried."
    ),
    "zh": (
        "渡船终于离开港口的时候，雨已经停了，海鸥一路跟着我们飞向大海。我们在窗边找到两个座位，一起喝着热茶，"
        "看着身后的小城越来越小。等到海岛出现在眼前，船上已经没有人记得当初为什么那么担心了。"
    ),
}

Size = int | str  # words, or a preset's name


@dataclass(frozen=True)
class Reading:
    first_packet_ms: float
    first_audio_ms: float | None
    total_ms: float
    audio_ms: float
    chunks: int
    underruns: int
    underrun_ms: float


async def read_aloud(socket: ClientConnection, text: str, size: Size) -> Reading:
    """Times run from sending the request. The loudspeaker starts with the first packet."""
    now = asyncio.get_running_loop().time
    cutting = {"chunk_words" if isinstance(size, int) else "preset": size}
    speaker, arrivals, chunks, began = Loudspeaker(), [], 0, now()
    await socket.send(json.dumps({"type": "speak", "id": secrets.token_hex(8), "text": text, **cutting}))
    while True:
        match json.loads(await asyncio.wait_for(socket.recv(), PATIENCE_S)):
            case {"type": "started", "sample_rate": int(rate)}:
                speaker = Loudspeaker(rate)
            case {"type": "audio", "audio": str(audio)}:
                arrivals.append(now())
                speaker.play("", decode_audio(audio), arrivals[-1])
            case {"type": "chunk"}:
                chunks += 1
            case {"type": "error", "message": message}:
                raise CallError(f"the server would not speak: {message!r}")
            case {"type": "done", "cached_chunks": int(cached)} if cached:
                raise CallError("the phrase cache answered; start the server with --set speech.cache_mb=0")
            case {"type": "done", "status": "completed"} if arrivals:
                break
            case {"type": "done"}:
                raise CallError("the server did not finish speaking; see its log")
    [reply] = speaker.replies
    return Reading(
        1000 * (arrivals[0] - began),
        None if reply.heard_at is None else 1000 * (reply.heard_at - began),
        1000 * (arrivals[-1] - began),
        1000 * reply.played_s,
        chunks,
        len(reply.gaps),
        1000 * sum(reply.gaps),
    )


@dataclass
class Chunks:
    text: str
    sizes: Sequence[Size]
    repeats: int
    readings: dict[Size, list[Reading]] = field(default_factory=dict)

    async def run(self, target: Target, advance: Callable[[], None]) -> None:
        """The sizes take turns, so that a slow moment on the machine does not fall on one of them."""
        url = (target.url.parent / "speak").with_query(target.url.query)
        try:
            async with await dial(url, target.key) as socket:
                for size in [*self.sizes] * self.repeats:
                    reading = await read_aloud(socket, self.text, size)
                    self.readings.setdefault(size, []).append(reading)
                    advance()
        except (ConnectionClosed, TimeoutError, ValueError):
            raise CallError("the server hung up or stopped answering on /v1/speak; see its log") from None

    def figures(self) -> Figures:
        sizes = [_summarise(size, readings) for size, readings in self.readings.items()]
        return {"text": self.text, "sizes": sizes} if sizes else {}


def _summarise(size: Size, readings: Sequence[Reading]) -> Figures:
    times = ("first_packet_ms", "first_audio_ms", "total_ms")
    return {
        "size": size,
        "readings": len(readings),
        **{name: percentiles((getattr(each, name) for each in readings), 50, 95) for name in times},
        "first_over_total": round(median(each.first_packet_ms / each.total_ms for each in readings), 3),
        "audio_ms": round(median(each.audio_ms for each in readings)),
        "chunks": round(median(each.chunks for each in readings)),
        "underruns": sum(each.underruns for each in readings),
        "underrun_ms": round(sum(each.underrun_ms for each in readings), 1),
    }
