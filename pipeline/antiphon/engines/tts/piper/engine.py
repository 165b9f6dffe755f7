"""The embedded voice: Piper, streamed so that a clause starts to sound long before it is all computed."""

import json
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from piper import PiperConfig

from antiphon.audio import shaping
from antiphon.audio.pcm import Samples, silence
from antiphon.audio.shaping import CALIBRATION, gain_for
from antiphon.engines.capabilities import VoiceTraits, embedded
from antiphon.engines.protocols import Speech, Tts, WordEnd
from antiphon.engines.runtime.cuda import Placement, choose_device
from antiphon.engines.runtime.job import current_job
from antiphon.engines.runtime.onnx_session import cuda_obstacle
from antiphon.engines.runtime.opening import Opened, Resources, in_thread
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.tts.piper.graph import Cut, write_stages
from antiphon.engines.tts.piper.model import PiperModel, PiperUtterance
from antiphon.engines.tts.piper.text import PiperFrontEnd
from antiphon.engines.tts.shared.phonemes import phrases
from antiphon.engines.tts.shared.piper_voices import VoiceSource, languages_of, read_config
from antiphon.engines.tts.shared.stopwatch import Stopwatch
from antiphon.errors import EngineError, ModelError
from antiphon.settings import DEFAULT_VOICE, TtsSettings
from antiphon.settings.engine import Device

T = TypeVar("T")

FIRST_WINDOW, LONGEST_WINDOW, SHORTEST_TAIL = 20, 128, 32  # frames, of about 12 ms
LEAST_GROWTH = 1.4


def fetch_voice(settings: TtsSettings, store: ModelStore) -> Path:
    voice = VoiceSource(settings.voice or DEFAULT_VOICE)

    def build(folder: Path) -> None:
        graph, config_file = voice.fetch()
        config = read_config(config_file, voice.speaker)
        cuts = write_stages(graph, folder)
        gain = _measure_gain(folder, PiperConfig.from_dict(config), cuts)
        prepared = {"config": config, "cuts": cuts, "gain": gain}
        (folder / "voice.json").write_text(json.dumps(prepared), "utf-8")

    return store.prepare("piper-2", voice.source, build, voice.variant)


async def open_piper(settings: TtsSettings, resources: Resources) -> Opened[Tts]:
    wanted: Device = "cuda" if settings.device == "cuda" else "cpu"  # it is quick enough without a card
    device = await in_thread(lambda: choose_device("tts", wanted, cuda_obstacle))
    tts = await in_thread(
        lambda: PiperTts(fetch_voice(settings, resources.store), settings, resources.scheduler, device)
    )
    return Opened(tts, tts.traits.voice, device, embedded(voice=tts.traits))


class PiperTts:
    def __init__(
        self, folder: Path, settings: TtsSettings, scheduler: Scheduler, device: Placement = "cpu"
    ) -> None:
        prepared = json.loads((folder / "voice.json").read_text("utf-8"))
        config = PiperConfig.from_dict(prepared["config"])
        self._model = PiperModel(folder, config, [Cut(*cut) for cut in prepared["cuts"]], device)
        self._front_end = PiperFrontEnd(config, folder.parent)
        self._gain: float = prepared["gain"]
        self._rate, self._hop = config.sample_rate, config.hop_length
        self._speed = settings.speed
        self._scheduler = scheduler
        self._speakers = dict(config.speaker_id_map)
        self.traits = VoiceTraits(
            settings.voice or DEFAULT_VOICE,
            frozenset(self._speakers),
            languages_of(prepared["config"]),
            changes_speed=True,
            uses_one_core=True,
        )

    async def stream(self, text: str, context: str = "") -> AsyncGenerator[Speech, None]:
        # `context` is not needed: each phrase starts on its first sound and ends with its own pause.
        stopwatch = Stopwatch()
        played = 0
        for offset, phrase in phrases(text):
            began = played / self._rate
            async with aclosing(self._speak(phrase, stopwatch)) as pieces:
                async for speech in pieces:
                    stopwatch.note()
                    words = tuple(WordEnd(offset + end.offset, began + end.seconds) for end in speech.words)
                    played += len(speech.samples)
                    yield replace(speech, words=words)

    async def _speak(self, text: str, stopwatch: Stopwatch) -> AsyncGenerator[Speech, None]:
        speed = self._speed * current_job().voicing.speed
        encoded = await self._run(partial(self._encode, text, speed, stopwatch))
        if encoded is None:
            return
        utterance, word_ends = encoded
        made = sent = 0
        async with aclosing(self._windows(utterance)) as windows:
            async for samples in windows:
                made += len(samples)
                if not sent:
                    samples = shaping.from_onset(samples, self._rate)
                skipped = made - sent - len(samples)
                ends = [(offset, max(end - skipped, 0)) for offset, end in word_ends]
                if made == utterance.frames * self._hop:
                    pause = silence(round(shaping.pause_after(text) / speed * self._rate))
                    samples = np.concatenate([shaping.until_silence(samples, self._rate), pause])
                    ends = [(offset, min(end, sent + len(samples))) for offset, end in ends]
                else:  # the last word waits for the last window, whose trimming may move its end
                    ends = ends[:-1]
                if len(samples):
                    sent += len(samples)
                    del word_ends[: len(ends)]
                    yield Speech(
                        samples, self._rate, tuple(WordEnd(at, end / self._rate) for at, end in ends)
                    )

    async def _windows(self, utterance: PiperUtterance) -> AsyncGenerator[Samples, None]:
        """Long windows waste less on context, but each must be ready before the one before has played."""
        start, size = 0, FIRST_WINDOW
        while start < utterance.frames:
            # A short last window would be mostly context, and might hold only part of the closing silence.
            stop = start + size if start + size + SHORTEST_TAIL <= utterance.frames else utterance.frames
            asked = time.perf_counter()
            samples = await self._run(partial(utterance.render, start, stop))
            times_real_time = len(samples) / self._rate / max(time.perf_counter() - asked, 1e-6)
            start, size = stop, min(round(size * max(times_real_time / 2, LEAST_GROWTH)), LONGEST_WINDOW)
            yield shaping.amplify(samples, self._gain)

    def _encode(
        self, text: str, speed: float, stopwatch: Stopwatch
    ) -> tuple[PiperUtterance, list[tuple[int, int]]] | None:
        """The utterance, and for each word its end in characters and in samples."""
        with stopwatch.timing("front_end"):
            phrase = self._front_end.read(text)
        if not phrase.ids:
            return None
        speaker = self._speakers.get(current_job().voicing.voice or "")
        utterance = PiperUtterance(self._model, phrase.ids, speed, stopwatch, speaker)
        if len(utterance.durations) != len(phrase.ids):
            return utterance, []
        elapsed = np.cumsum([0, *utterance.durations]) * self._hop
        return utterance, [(offset, int(elapsed[count])) for offset, count in phrase.word_ends]

    async def _run(self, step: Callable[[], T]) -> T:
        try:
            return await self._scheduler.run(step)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise EngineError(f"tts: the voice failed ({type(error).__name__}); check tts.voice") from error


def _measure_gain(folder: Path, config: PiperConfig, cuts: list[Cut]) -> float:
    """Piper scales each sentence by its peak. A stream cannot, so it goes by the voice's usual level."""
    steady = replace(config, noise_scale=0, noise_w_scale=0)
    try:
        ids = PiperFrontEnd(steady, folder.parent).read(CALIBRATION).ids
    except ImportError as error:
        raise ModelError(f"tts.voice: this voice's language needs '{error.name}'; install it") from error
    if not ids:
        return 1
    utterance = PiperUtterance(PiperModel(folder, steady, cuts), ids, 1, Stopwatch())
    return gain_for(utterance.render(0, utterance.frames))
