import asyncio
import json

import pytest

from antiphon_app.bench import plots
from antiphon_app.bench.chunks import TEXTS, Chunks, read_aloud
from antiphon_app.terminal.errors import CallError
from tests.bench.scripted import encoded, quiet, sound

pytestmark = pytest.mark.virtual

DONE = {"type": "done", "status": "completed", "cached_chunks": 0}


class Voice:
    """Numbers are pauses, in seconds."""

    def __init__(self, *script):
        self.requests = []
        self._script = iter([{"type": "started", "sample_rate": 24_000}, *script])

    async def send(self, message):
        self.requests.append(json.loads(message))

    async def recv(self):
        if isinstance(step := next(self._script), float):
            await asyncio.sleep(step)
            return await self.recv()
        return json.dumps(step)


def audio(samples):
    return {"type": "audio", "audio": encoded(samples)}


async def test_a_fast_start_that_leaves_a_hole_shows_both(tmp_path):
    chunk = {"type": "chunk"}
    voice = Voice(0.05, audio(quiet(0.02)), audio(sound(0.18)), chunk, 0.5, audio(sound(2)), chunk, DONE)
    chunks = Chunks("Hello", [2], 1, {2: [await read_aloud(voice, "Hello", 2)]})
    [row] = chunks.figures()["sizes"]
    assert [row[name]["p50"] for name in ("first_packet_ms", "first_audio_ms", "total_ms")] == [50, 70, 550]
    assert (row["chunks"], row["audio_ms"], row["underruns"], row["underrun_ms"]) == (2, 2200, 1, 300)
    assert voice.requests[0]["chunk_words"] == 2
    plots.save_plot(plots.draw_chunks, chunks.figures(), str(tmp_path / "chunks.svg"))
    assert "1 gap" in (tmp_path / "chunks.svg").read_text()


@pytest.mark.parametrize(
    ("ending", "complaint"),
    [
        (DONE | {"cached_chunks": 1}, "speech.cache_mb=0"),
        (DONE | {"status": "failed"}, "did not finish"),
        ({"type": "error", "message": "Too long."}, "Too long."),
    ],
)
async def test_a_reading_that_is_cached_or_incomplete_is_not_a_measurement(ending, complaint):
    with pytest.raises(CallError, match=complaint):
        await read_aloud(Voice(audio(sound(1)), ending), "Hello", "assistant")


def test_the_default_text_is_as_long_as_the_help_says():
    assert len(TEXTS["en"].split()) == 60
