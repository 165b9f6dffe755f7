"""One call. It passes facts to turn-taking and carries out the effects; it decides nothing itself."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import assert_never

from antiphon.audio.echo import EchoGuard
from antiphon.audio.pcm import CALL_RATE, Samples
from antiphon.call.conversation import Conversation
from antiphon.call.ids import new_id, request_id
from antiphon.call.line import Line
from antiphon.call.loading import Engines
from antiphon.call.options import CallOptions, hearing_for, policy_for
from antiphon.call.replies import Replies
from antiphon.call.tracing import Tracing
from antiphon.call.turns import Turns
from antiphon.dialog import effects, facts
from antiphon.dialog.rules import step
from antiphon.dialog.state import Dialog
from antiphon.errors import RequestError
from antiphon.events import Event, MessageAdded
from antiphon.listen.clock import InputClock
from antiphon.listen.ear import Ear
from antiphon.listen.endpointer import Endpointer
from antiphon.listen.listener import Listener
from antiphon.listen.vad import VoiceDetector
from antiphon.messages import Message
from antiphon.settings import Settings
from antiphon.tasks import Signal, Tasks
from antiphon.trace.store import TraceStore


class Session:
    """Call its methods with what the user does, and iterate over it for what happens."""

    def __init__(
        self,
        engines: Engines,
        settings: Settings,
        traces: TraceStore | None = None,
        round_trip_s: Callable[[], float | None] = lambda: None,
    ) -> None:
        self.id = new_id("call")
        self.options = CallOptions(settings.llm.system_prompt, settings.turn)
        self._settings = settings
        self._dialog = Dialog(policy_for(settings, self.options))
        self._facts: deque[facts.Fact] = deque()
        self._stepped = Signal()
        self._events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._emit = self._events.put_nowait
        self._tasks = Tasks()
        self._closed = False
        self._loop = asyncio.get_running_loop()

        clock, guard = InputClock(self._loop.time()), EchoGuard() if settings.turn.echo_guard else None
        self._tracing = Tracing(self.id, settings, engines, traces, clock, self._emit)
        ear = Ear(VoiceDetector(engines.speech_probability()), guard, clock, self._tracing.recorder)
        self._line = Line(ear, self._emit, round_trip_s)
        self._conversation = Conversation(engines.llm, settings.llm)
        self._replies = Replies(
            self.id, settings, engines.tts, self._conversation, self._line, self._tasks, self._tell
        )
        self._listener = Listener(
            ear,
            hearing_for(settings, engines),
            Endpointer(settings.turn, self._dialog.policy.words),
            self._tasks,
            self._tell,
            lambda text, stable: self._turns.show_partial(text, stable),
            self._replies.backdrop,
        )
        self._turns: Turns = Turns(self._tracing, self._listener, self._conversation.history, self._emit)
        self.configure(self.options)  # so that a recording starts with the policy

    async def __aiter__(self) -> AsyncIterator[Event]:
        while (event := await self._events.get()) is not None:
            yield event

    @property
    def is_idle(self) -> bool:
        """Whether nobody is speaking, or about to."""
        return not (self._dialog.utterance or self._dialog.reply or self._dialog.awaited)

    @property
    def replying(self) -> str | None:
        """The item id of the reply under way."""
        return self._replies.live.item_id if self._replies.live and self._dialog.is_replying else None

    @property
    def last_item(self) -> str | None:
        return self._conversation.history.last_id

    async def hear(self, samples: Samples) -> None:
        """Take the microphone's next samples, at 24 kHz."""
        await self._listener.hear(samples)

    def commit(self) -> None:
        """End the user's turn now, as when a push-to-talk key is let go. `reply` asks for the answer."""
        if not self._listener.has_audio:
            raise RequestError("input_audio_buffer_commit_empty", "There is no audio to commit.")
        self._tell(facts.CommitRequested())

    def clear(self) -> None:
        """Forget the audio that has not been committed."""
        self._tell(facts.ClearRequested())
        self._listener.clear()

    def add_message(self, message: Message, item_id: str) -> None:
        if item_id in self._conversation.history:
            raise RequestError("item_already_exists", "An item with that id already exists.", "item.id")
        self._conversation.history.add(item_id, message)
        self._emit(MessageAdded(item_id, message))
        self._tell(facts.ContextChanged(self._dialog.policy))

    def reply(self, instructions: str | None = None) -> None:
        """Answer the conversation as it stands. That interrupts a reply that was written for an older one."""
        if not self._dialog.can_reply:
            raise RequestError("conversation_already_has_active_response", "A response is in progress.")
        if instructions is not None:
            self._tell(facts.ContextChanged(self._dialog.policy))
        self._tell(facts.ReplyRequested(instructions))

    def cancel(self) -> None:
        if not self._dialog.can_cancel:
            raise RequestError("response_cancel_not_active", "There is no response to cancel.")
        self._tell(facts.CancelRequested())

    def truncate(self, item_id: str, audio_end_ms: int) -> None:
        """The client stopped playing a reply at `audio_end_ms`."""
        self._replies.truncate(item_id, audio_end_ms)
        if self.replying == item_id:
            self._tell(facts.CancelRequested())
        self._tell(facts.ContextChanged(self._dialog.policy))

    def report_playback(self, item_id: str, played_ms: float, underruns: int) -> None:
        """A report that was on its way when its reply ended is ignored."""
        if self._replies.live and self.replying == item_id:
            self._replies.live.played(round(played_ms * CALL_RATE / 1000), underruns)

    def configure(self, options: CallOptions) -> None:
        self.options = options
        self._conversation.instructions = options.instructions
        self._tracing.turn_settings = options.turn
        self._line.cooperative = options.cooperative
        self._listener.detects_turns = options.detects_turns
        self._listener.endpointer = Endpointer(options.turn, self._dialog.policy.words)
        self._tell(facts.ContextChanged(policy_for(self._settings, options)))

    async def close(self, drain_s: float = 0) -> None:
        """End the call, after giving a reply up to `drain_s` to be heard to its end."""
        with suppress(TimeoutError):
            async with asyncio.timeout(drain_s):
                await self._stepped.until(lambda: not self._dialog.is_replying)
        if self._closed:
            return
        self._closed = True
        self._tell(facts.HungUp())
        try:
            await asyncio.gather(self._turns.traced(), self._tasks.close())
        finally:
            self._tracing.close()
            self._emit(None)

    def _tell(self, fact: facts.Fact) -> None:
        """Facts that an effect gives rise to wait their turn, so a step is never entered twice."""
        self._facts.append(fact)
        if len(self._facts) > 1:
            return
        try:
            while self._facts:
                self._dialog, to_do = step(self._dialog, self._facts[0])
                self._tracing.stepped(self._facts[0], to_do)
                for effect in to_do:
                    self._carry_out(effect)
                self._facts.popleft()
        finally:
            self._facts.clear()
            self._stepped.notify()

    def _carry_out(self, effect: effects.Effect) -> None:
        match effect:
            case effects.OpenTurn():
                self._turns.open(effect)
            case effects.Transcribe():
                self._listener.transcribe(effect.take, effect.for_verdict, request_id(self.id, effect.turn))
            case effects.EndUtterance():
                self._turns.end_utterance(effect)
            case effects.StoreTranscript():
                self._turns.store_transcript(effect)
            case effects.CloseTurn():
                self._turns.close(effect)
            case effects.BeginReply():
                self._replies.begin(effect)
            case effects.OpenGate():
                self._replies.open_gate(effect.turn)
            case effects.PauseReply():
                self._replies.pause()
            case effects.ResumeReply():
                self._replies.resume()
            case effects.EndReply():
                self._turns.add_reply(effect.turn, self._replies.end(effect.outcome), effect.outcome)
            case effects.SetTimer():
                self._loop.call_later(effect.seconds, self._tell, effect.fact)
            case _:
                assert_never(effect)
