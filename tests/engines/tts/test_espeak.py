import asyncio
import json
import threading
import time
from contextlib import AsyncExitStack, closing

import numpy as np
from piper import espeakbridge

from antiphon.engines.runtime.scheduler import Scheduler
from tests.support.speaking import spoken, voice_of
from tests.support.tiny_kokoro import write_tiny_kokoro
from tests.support.tiny_voice import write_tiny_voice


async def test_eight_calls_on_three_engines_take_turns_in_espeak(tmp_path, monkeypatch):
    """Its language is a global, so a call that slipped between another's two steps would change its words."""
    piper, kokoro = write_tiny_voice(tmp_path / "piper"), write_tiny_kokoro(tmp_path / "kokoro")
    config = piper.with_suffix(".onnx.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"espeak": {"voice": "de"}}))
    engines = [
        {"voice": str(piper)},
        {"engine": "sherpa", "voice": str(piper)},
        {"engine": "kokoro", "model": str(kokoro), "device": "cpu"},
        {"engine": "kokoro", "model": str(kokoro), "device": "cpu", "language": "es"},
    ]
    set_voice, threads = espeakbridge.set_voice, set()

    def set_voice_and_linger(voice):
        set_voice(voice)
        threads.add(threading.get_ident())
        time.sleep(0.002)

    async with AsyncExitStack() as stack:
        scheduler = stack.enter_context(closing(Scheduler(8)))
        monkeypatch.setattr(scheduler, "run", lambda work, cores=1, run=scheduler.run: run(work))
        voices = [await stack.enter_async_context(voice_of(scheduler, tmp_path, **one)) for one in engines]
        calls = [(tts, f"Caller {number**5} asks.") for number, tts in enumerate(voices * 2)]
        alone = [await spoken(*call) for call in calls]
        monkeypatch.setattr(espeakbridge, "set_voice", set_voice_and_linger)
        together = await asyncio.gather(*(spoken(*call) for call in calls))
    assert len(threads) > 1
    for expected, speech in zip(alone, together, strict=True):
        np.testing.assert_allclose(speech.samples, expected.samples, atol=1e-5)
