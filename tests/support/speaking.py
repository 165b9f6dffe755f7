"""Opens a voice as the product does, and listens to it."""

from contextlib import AsyncExitStack, asynccontextmanager

import numpy as np

from antiphon.audio.pcm import LISTEN_RATE, silence
from antiphon.audio.resample import resample
from antiphon.engines.loader import open_engine
from antiphon.engines.protocols import Speech
from antiphon.engines.runtime.job import Job, working_on
from antiphon.engines.runtime.opening import Resources
from antiphon.engines.runtime.store import ModelStore
from antiphon.settings import AsrSettings, TtsSettings


@asynccontextmanager
async def voice_of(scheduler, store=None, **settings):
    async with AsyncExitStack() as stack:
        yield (
            await open_engine(TtsSettings(**settings), Resources(ModelStore(store), scheduler, stack))
        ).engine


async def spoken(tts, text, voice=None, speed=1):
    """All of the stream as one Speech."""
    with working_on(Job(voicing=tts.traits.voicing(voice, speed))):
        pieces = [speech async for speech in tts.stream(text)]
    samples = np.concatenate([silence(0), *(piece.samples for piece in pieces)])
    words = tuple(word for piece in pieces for word in piece.words)
    return Speech(samples, pieces[0].rate if pieces else LISTEN_RATE, words)


async def transcriber(scheduler, **settings):
    """Whisper, as a function from speech, or its first seconds, to lower-case letters and spaces."""
    resources = Resources(ModelStore(), scheduler, AsyncExitStack())
    asr = (await open_engine(AsrSettings(**settings), resources)).engine

    async def hear(speech, seconds=None):
        samples = speech.samples[: seconds and round(seconds * speech.rate)]
        text = (await asr.transcribe(resample(samples, speech.rate, LISTEN_RATE))).text
        return "".join(letter for letter in text.lower() if letter.isalnum() or letter == " ")

    return hear
