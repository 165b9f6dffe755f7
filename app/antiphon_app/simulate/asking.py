"""Plays a recording into a session as a microphone would, and collects the answer."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, replace

import numpy as np

from antiphon import events
from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, Samples, silence
from antiphon.audio.resample import resample
from antiphon.call.session import Session
from antiphon.engines.protocols import Tts
from antiphon.errors import AudioError, EngineError
from antiphon.listen.audio_input import AudioInput
from antiphon.listen.clock import InputClock
from antiphon.listen.vad.detector import VoiceDetector
from antiphon.listen.vad.silero import Silero
from antiphon.trace.record import Record
from antiphon_app.startup import Runtime

PACKET = CALL_RATE // 50
ENDLESS_MS = 10**9


class Question:
    """A recording that is known to hold a voice."""

    def __init__(self, audio: Samples, name: str) -> None:
        self.audio = audio
        self._name = name
        ear = AudioInput(VoiceDetector(Silero().stream()), None, InputClock(0))
        ends = [voiced.end for voiced in ear.hear(np.pad(audio, (0, CALL_RATE)), 0) if voiced]
        if not ends:
            raise self.no_speech()
        self.speech_end = ends[-1] * CALL_RATE // LISTEN_RATE

    def no_speech(self) -> AudioError:
        return AudioError(f"no speech was found in {self._name}; check that it is the right recording")


@dataclass(frozen=True)
class Answer:
    transcript: str
    reply: str
    audio: Samples
    trace: Record


async def synthesise(tts: Tts, text: str) -> Samples:
    async with aclosing(tts.stream(text)) as stream:
        pieces = [speech async for speech in stream]
    if not pieces:
        raise EngineError("the voice gave no audio; check tts.voice")
    return resample(np.concatenate([piece.samples for piece in pieces]), pieces[0].rate, CALL_RATE)


async def ask_aloud(runtime: Runtime, question: Question) -> Answer:
    """The whole recording is one turn, however long its pauses."""
    turn = runtime.settings.turn.model_copy(update={"max_length_s": len(question.audio) / CALL_RATE + 60})
    llm = runtime.settings.llm.model_copy(update={"greeting": ""})
    settings = runtime.settings.model_copy(update={"turn": turn, "llm": llm})
    session = replace(runtime, settings=settings).new_session()
    microphone = asyncio.create_task(_speak(session, question))
    audio = [silence(0)]
    try:
        async for event in session:
            match event:
                case events.ReplyAudio():
                    audio.append(event.samples)
                case events.TurnFailed():
                    raise EngineError(event.reason)
                case events.TurnTraced(record=record) if record["transcript"]:
                    return Answer(record["transcript"], record["reply"] or "", np.concatenate(audio), record)
                case events.TurnTraced():
                    break
        raise question.no_speech()
    finally:
        microphone.cancel()
        await session.close()


async def _speak(session: Session, question: Question) -> None:
    usual = session.options
    patient = usual.turn.model_copy(update={"min_wait_ms": ENDLESS_MS, "max_wait_ms": ENDLESS_MS})
    session.configure(replace(usual, turn=patient))
    async for played in play_into(session, question.audio):
        if played > question.speech_end and session.options is not usual:
            session.configure(usual)


async def play_into(session: Session, audio: Samples) -> AsyncIterator[int]:
    """Plays `audio` at its own pace, and then silence without end. Yields the samples played so far."""
    loop = asyncio.get_running_loop()
    began = loop.time()
    for at in itertools.count(0, PACKET):
        await asyncio.sleep(began + (at + PACKET) / CALL_RATE - loop.time())
        packet = audio[at : at + PACKET]
        await session.hear(np.pad(packet, (0, PACKET - len(packet))))
        yield at + PACKET
