"""Plays a recording into a session as a microphone would, and collects the answer."""

from contextlib import aclosing
from dataclasses import dataclass, replace

import numpy as np

from antiphon import events
from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, Samples, silence
from antiphon.audio.resample import resample
from antiphon.engines.protocols import Tts
from antiphon.errors import AudioError, EngineError
from antiphon.listen.audio_input import AudioInput
from antiphon.listen.clock import InputClock
from antiphon.listen.vad.detector import VoiceDetector
from antiphon.listen.vad.silero import Silero
from antiphon.messages import ToolCall
from antiphon.trace.record import Record
from antiphon.transport.protocol import HUNG_UP
from antiphon_app.simulate.caller import LoopbackCaller
from antiphon_app.startup import Runtime

ENDLESS_MS = 10**9


class Question:
    """A recording that is known to hold a voice."""

    def __init__(self, audio: Samples, name: str) -> None:
        self.audio = audio
        self._name = name
        heard = AudioInput(VoiceDetector(Silero().stream()), None, InputClock(0))
        ends = [voiced.end for voiced in heard.hear(np.pad(audio, (0, CALL_RATE)), 0) if voiced]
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
    tool_calls: tuple[ToolCall, ...] = ()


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
    caller = LoopbackCaller(replace(runtime, settings=settings).new_session)
    session, usual = caller.session, caller.session.options
    patient = usual.turn.model_copy(update={"min_wait_ms": ENDLESS_MS, "max_wait_ms": ENDLESS_MS})
    session.configure(replace(usual, turn=patient))
    caller.microphone.say(question.audio, at=0)
    async with caller.calling():
        await caller.until(lambda: caller.microphone.position > question.speech_end)
        session.configure(usual)
        answer = await first_answer(caller)
    if not answer.transcript:
        raise question.no_speech()
    return answer


async def first_answer(caller: LoopbackCaller) -> Answer:
    """Waits for the call's first turn to end. Raises if it failed."""

    def answered() -> list[Record]:
        return [one.record for one in caller.seen(events.TurnTraced) if one.record["source"] != "say"]

    await caller.until(answered)
    if failures := caller.seen(events.TurnFailed):
        raise EngineError(failures[0].reason)
    if (reason := caller.transport.reason) and not (reason is HUNG_UP and answered()):
        raise EngineError(reason.message)
    record, calls = answered()[0], tuple(one.call for one in caller.seen(events.ToolStarted))
    audio = np.concatenate([silence(0), *(sent.samples for sent in caller.seen(events.ReplyAudio))])
    return Answer(record["transcript"] or "", record["reply"] or "", audio, record, calls)
