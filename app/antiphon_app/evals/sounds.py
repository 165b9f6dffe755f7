"""Makes a scenario's spoken turns: a recording or a voice, in noise, down a telephone line."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from antiphon.audio.files import read_audio, read_speech
from antiphon.audio.pcm import CALL_RATE, Samples
from antiphon.transport.codecs import AudioReader, AudioWriter, Format
from antiphon_app.evals.scenario import Turn
from antiphon_app.simulate.asking import Question
from antiphon_app.simulate.microphone import FRAME

USUAL_NOISE_DB = 15
LEAD_IN_S = 0.3
NOISY_LEAD_IN_S = 1.5  # so that the room is heard before the voice
FORMATS: dict[str, Format] = {"pcmu": "audio/pcmu", "pcma": "audio/pcma"}


@dataclass(frozen=True)
class Sound:
    audio: Samples
    speech_end_s: float
    room: Callable[[int], Samples] | None  # the frame of noise that starts at a sample


async def sound_of(turn: Turn, folder: Path, speak: Callable[[str], Awaitable[Samples]]) -> Sound:
    if turn.recording:
        voice = await asyncio.to_thread(read_speech, folder / turn.recording, CALL_RATE)
    else:
        voice = await speak(turn.speak or "")
    is_noisy = bool(turn.noise or turn.noise_db is not None)
    lead_in_s = 0 if turn.over_reply_s is not None else NOISY_LEAD_IN_S if is_noisy else LEAD_IN_S
    audio = _down_the_line(np.pad(voice, (round(lead_in_s * CALL_RATE), 0)), turn)
    speech_end = (await asyncio.to_thread(Question, audio, turn.label)).speech_end
    return Sound(audio, speech_end / CALL_RATE, _room(turn, folder, float(voice.std())) if is_noisy else None)


def _room(turn: Turn, folder: Path, voice_level: float) -> Callable[[int], Samples]:
    if turn.noise:
        noise = read_audio(folder / turn.noise, CALL_RATE)
    else:  # a rumble, as of a fan or a car
        noise = np.convolve(np.random.default_rng(0).normal(size=10 * CALL_RATE), np.hanning(24)).astype(
            np.float32
        )
    below_db = USUAL_NOISE_DB if turn.noise_db is None else turn.noise_db
    noise = _down_the_line(
        noise * np.float32(voice_level / (noise.std() + 1e-9) / 10 ** (below_db / 20)), turn
    )
    return lambda at: noise.take(range(at, at + FRAME), mode="wrap")


def _down_the_line(audio: Samples, turn: Turn) -> Samples:
    if turn.codec is None:
        return audio
    writer, reader = AudioWriter(FORMATS[turn.codec]), AudioReader(FORMATS[turn.codec])
    return np.concatenate(list(reader.read(writer.write(audio) + writer.finish())))
