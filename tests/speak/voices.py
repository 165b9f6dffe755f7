"""A voice whose timing a test can script, and a listener for it. Meant for virtual time."""

import asyncio
from dataclasses import dataclass

import numpy as np

from antiphon.audio.pcm import CALL_RATE
from antiphon.engines.capabilities import Capabilities, VoiceTraits
from antiphon.engines.protocols import Speech
from antiphon.engines.runtime.job import current_job
from antiphon.settings import Settings, TtsSettings
from antiphon.speak.text.presets import ASSISTANT
from antiphon.speak.text_stream import TextStream
from antiphon.speak.tts_stream import Caption, Figures, TtsStream

WORD_S = 0.3
REMOTE = Settings(tts=TtsSettings(engine="openai", base_url="http://127.0.0.1/v1"))  # never dialled


def tone(seconds, level=0.3):
    return (level * np.cos(2 * np.pi * 440 * np.arange(round(seconds * CALL_RATE)) / CALL_RATE)).astype("f4")


def length_s(text):
    return WORD_S * len(text.split())


class ScriptedVoice:
    """`script` turns a text into steps: seconds to wait, samples or Speech to give, or an error to raise."""

    def __init__(self, script=lambda text: [0.1, tone(length_s(text))], **traits):
        self.script = script
        self.capabilities = Capabilities(voice=VoiceTraits(**traits))
        self.texts, self.contexts, self.finished, self.jobs = [], [], [], []
        self.running = self.most_running = 0

    async def stream(self, text, context=""):
        self.texts.append(text)
        self.contexts.append(context)
        self.jobs.append(current_job())
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            for step in self.script(text):
                if isinstance(step, Exception):
                    raise step
                if isinstance(step, float | int):
                    await asyncio.sleep(step)
                else:
                    yield step if isinstance(step, Speech) else Speech(step, CALL_RATE)
            self.finished.append(text)
        finally:
            self.running -= 1


@dataclass
class Heard:
    audio: np.ndarray
    cues: list[Caption]
    figures: Figures

    @property
    def sizes(self):
        return [len(cue.text.split()) for cue in self.cues]


def stream_of(text, voice, preset=ASSISTANT, more=False, **options):
    return TtsStream(voice, REMOTE, TextStream(text, 10**6, more), preset, **options)


async def hear(tts_stream):
    items = [item async for item in tts_stream.stream()]
    audio = np.concatenate([item.samples for item in items if not isinstance(item, Caption)])
    return Heard(audio, [item for item in items if isinstance(item, Caption)], tts_stream.figures)
