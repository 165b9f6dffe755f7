"""Plays a recording into a session as a microphone would, and collects the answer."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from antiphon import events
from antiphon.audio.files import as_speech, read_blocks
from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, Samples, silence
from antiphon.audio.resample import resample
from antiphon.engines.protocols import Tts
from antiphon.errors import AudioError, EngineError
from antiphon.ids import new_id
from antiphon.listen.audio_input import AudioInput
from antiphon.listen.clock import InputClock
from antiphon.listen.vad.detector import VoiceDetector
from antiphon.listen.vad.silero import Silero
from antiphon.messages import Message, ToolCall
from antiphon.trace.record import Record
from antiphon.transport.protocol import HUNG_UP
from antiphon_app.simulate.caller import LoopbackCaller
from antiphon_app.simulate.long_recording import transcribe_file
from antiphon_app.startup import Runtime

ENDLESS_MS = 10**9
LONGEST_PLAYED_S = 120


class Question:
    """A recording that is known to hold a voice."""

    def __init__(self, audio: Samples, name: str) -> None:
        self.audio = audio
        self.name = name
        heard = AudioInput(VoiceDetector(Silero().stream()), None, InputClock(0))
        ends = [voiced.end for voiced in heard.hear(np.pad(audio, (0, CALL_RATE)), 0) if voiced]
        if not ends:
            raise _no_speech(name)
        self.speech_end = ends[-1] * CALL_RATE // LISTEN_RATE


@dataclass(frozen=True)
class LongQuestion:
    """A recording that is transcribed first, and then asked as though it were typed."""

    path: Path
    seconds: float


def read_question(path: Path) -> Question | LongQuestion:
    blocks, length = [], 0
    for block in read_blocks(path, CALL_RATE):
        length += len(block)
        # A pipe cannot be read twice.
        if length <= LONGEST_PLAYED_S * CALL_RATE or not path.is_file():
            blocks.append(block)
    if length > sum(map(len, blocks)):
        return LongQuestion(path, length / CALL_RATE)
    return Question(as_speech(np.concatenate(blocks), CALL_RATE, path), str(path))


def _no_speech(name: object) -> AudioError:
    return AudioError(f"no speech was found in {name}; check that it is the right recording")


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


async def ask_in_writing(runtime: Runtime, text: str, aloud: bool) -> Answer:
    llm = runtime.settings.llm.model_copy(update={"greeting": ""})
    settings = runtime.settings.model_copy(update={"llm": llm})
    caller = LoopbackCaller(replace(runtime, settings=settings).new_session)
    async with caller.calling(microphone=False):
        caller.session.add_message(Message("user", text), new_id("item"))
        caller.session.reply(replace(caller.session.options.reply, spoken=aloud))
        return replace(await first_answer(caller), transcript=text)


async def ask_aloud(
    runtime: Runtime, question: Question | LongQuestion, progress: Callable[[float], None] = lambda _: None
) -> Answer:
    """The whole recording is one turn, however long its pauses. `progress` is told a long one's seconds."""
    if isinstance(question, LongQuestion):
        if not (text := await transcribe_file(runtime.engines.asr, question.path, progress)):
            raise _no_speech(question.path)
        return await ask_in_writing(runtime, text, aloud=True)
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
        raise _no_speech(question.name)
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
