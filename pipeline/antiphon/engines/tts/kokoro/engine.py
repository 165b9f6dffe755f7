"""Kokoro: a natural voice with a free licence, for a GPU or a CPU with cores to spare.

Its vocoder normalises over the whole phrase, so unlike Piper's it cannot run in windows and sound the same.
"""

import json
from collections.abc import AsyncGenerator
from functools import partial
from pathlib import Path

import numpy as np

from antiphon.audio import shaping
from antiphon.audio.pcm import silence
from antiphon.engines.capabilities import VoiceTraits, embedded
from antiphon.engines.protocols import Speech, Tts, WordEnd
from antiphon.engines.runtime.cuda import SHARING, Placement, choose_device
from antiphon.engines.runtime.job import current_job
from antiphon.engines.runtime.onnx_session import cuda_obstacle, open_session, reason_in
from antiphon.engines.runtime.opening import Opened, Resources, in_thread
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.tts.kokoro.source import DURATIONS, MOST_PHONEMES, KokoroVoice, find_voices, prepare
from antiphon.engines.tts.kokoro.text import KokoroFrontEnd
from antiphon.engines.tts.shared.phonemes import LONGEST_PHRASE, Phrase
from antiphon.engines.tts.shared.stopwatch import Stopwatch
from antiphon.engines.tts.shared.whole_phrases import LONGEST_ON_A_CPU, TooLongError, in_turn
from antiphon.errors import EngineError
from antiphon.settings import TtsSettings

RATE, FRAME_S = 24_000, 0.025
SOUND_LEADS_S = FRAME_S  # a phoneme is heard about a frame before the durations say
HAN_LASTS_FOR = 4  # letters


def fetch_kokoro(settings: TtsSettings, store: ModelStore) -> Path:
    folder = prepare(settings, store)
    find_voices(folder, settings)  # so that a wrong name is reported as the model is pulled
    return folder


async def open_kokoro(settings: TtsSettings, resources: Resources) -> Opened[Tts]:
    device = await in_thread(lambda: choose_device("tts", settings.device, cuda_obstacle))
    tts = await in_thread(
        lambda: KokoroTts(fetch_kokoro(settings, resources.store), settings, resources.scheduler, device)
    )
    return Opened(tts, tts.traits.voice, device, embedded(voice=tts.traits))


class KokoroTts:
    def __init__(self, folder: Path, settings: TtsSettings, scheduler: Scheduler, device: Placement) -> None:
        self._voice, voices = find_voices(folder, settings)
        self._voices = voices
        vocabulary = json.loads((folder / "phonemes.json").read_bytes())
        self._front_ends = {
            voice.accent: KokoroFrontEnd(vocabulary, voice.accent) for voice in voices.values()
        }
        # Half of the cores stay free to hear an interruption.
        self._threads = 1 if device == "cuda" else min(max(scheduler.cores // 2, 1), 8)
        self._session = open_session(folder / "model.onnx", self._threads, device)
        self._speed, self._scheduler, self._device = settings.speed, scheduler, device
        languages = frozenset({voices[self._voice].accent.language})
        self.traits = VoiceTraits(self._voice, frozenset(self._voices), languages, changes_speed=True)

    async def stream(self, text: str, context: str = "") -> AsyncGenerator[Speech, None]:
        voicing = current_job().voicing
        voice, speed = self._voices[voicing.voice or self._voice], self._speed * voicing.speed
        longest = LONGEST_PHRASE if self._device == "cuda" else LONGEST_ON_A_CPU
        if voice.accent.language == "zh":
            longest //= HAN_LASTS_FOR
        render = partial(self._render, voice, speed, Stopwatch())
        async for speech in in_turn(text, longest, render, speed):
            yield speech

    async def _render(self, voice: KokoroVoice, speed: float, stopwatch: Stopwatch, text: str) -> Speech:
        def step() -> Speech:
            with stopwatch.timing("front_end"):
                phrase = self._front_ends[voice.accent].read(text)
            if len(phrase.ids) > MOST_PHONEMES:
                raise TooLongError
            with stopwatch.timing("vocoder"):
                return self._synthesise(phrase, voice, speed) if phrase.ids else Speech(silence(0), RATE)

        speech = await self._scheduler.run(step, self._threads)
        stopwatch.note()
        return speech

    def _synthesise(self, phrase: Phrase, voice: KokoroVoice, speed: float) -> Speech:
        try:
            inputs = {
                "input_ids": np.array([[0, *phrase.ids, 0]], np.int64),
                "style": voice.style(len(phrase.ids)),
                "speed": np.array([speed], np.float32),
            }
            audio, durations = self._session.run(["waveform", DURATIONS], inputs)
        except Exception as error:  # ONNX Runtime's errors share no base class
            fix = SHARING if self._device == "cuda" else "check tts.model and tts.voice"
            raise EngineError(f"tts: Kokoro failed on {self._device} ({reason_in(error)}); {fix}") from error
        if not np.isfinite(audio).all():
            raise EngineError(
                "tts: Kokoro made no usable sound; check tts.voice, and leave tts.precision unset"
            )
        elapsed = np.cumsum(durations) * FRAME_S - SOUND_LEADS_S  # the first is the opening silence
        words = tuple(WordEnd(offset, float(elapsed[count])) for offset, count in phrase.word_ends)
        return Speech(shaping.amplify(audio.ravel(), 1), RATE, words)
