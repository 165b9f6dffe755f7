"""Real engines made repeatable."""

import asyncio
import json
import shutil
import tempfile
from pathlib import Path

from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.tts.piper.engine import PiperTts, fetch_voice
from antiphon.settings import TtsSettings


class InlineScheduler:
    """For virtual time: every step runs on the event loop, and takes the same time."""

    cores = 2

    def __init__(self, step_s):
        self._step_s = step_s

    async def run(self, work, cores=1, wider=None, bulk=False):
        await asyncio.sleep(self._step_s)
        return work()


def steady_voice(scheduler, **settings):
    """Piper without its randomness, which now and then garbles a word."""
    settings = TtsSettings(**settings)
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(fetch_voice(settings, ModelStore()), Path(scratch) / "voice")
        voice = json.loads((folder / "voice.json").read_bytes())
        voice["config"]["inference"] |= {"noise_scale": 0, "noise_w": 0}
        (folder / "voice.json").write_text(json.dumps(voice))
        return PiperTts(folder, settings, scheduler)
