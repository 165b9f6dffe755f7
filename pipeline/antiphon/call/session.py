"""One call. It passes facts to turn-taking and carries out the effects; it decides nothing itself."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import assert_never

from antiphon.audio.echo import EchoGuard
from antiphon.audio.pcm import CALL_RATE, Samples
from antiphon.call.audio_output import AudioOutput
from antiphon.call.options import CallOptions, ReplyOptions, hearing_for, policy_for
from antiphon.call.response.generation import Conversation
from antiphon.call.response.response import ResponseContext
from antiphon.call.response.responses import Responses
from antiphon.call.response.spoken_item import Voice
from antiphon.call.tool_runs import ToolRuns
from antiphon.call.tracing import Tracing
from antiphon.call.user_turns import UserTurns
from antiphon.conversation.items import Items
from antiphon.dialog import effects, facts
from antiphon.dialog.endpointer import Endpointer
from antiphon.dialog.machines import Outcome
from antiphon.dialog.rules import step
from antiphon.dialog.state import Dialog
from antiphon.engines.loader import Engines
from antiphon.errors import RequestError
from antiphon.events import Event
from antiphon.ids import new_id, request_id
from antiphon.listen.audio_input import AudioInput
from antiphon.listen.clock import InputClock
from antiphon.listen.listener import Listener
from antiphon.listen.vad.detector import VoiceDetector
from antiphon.messages import Message
from antiphon.settings import Settings
from antiphon.tasks import Signal, Tasks
from antiphon.trace.store import TraceStore

GREETING_DELAY_S = 0.2  # for the client's first messages, which choose the voice and the audio format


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
        self.options = CallOptions(ReplyOptions(settings.llm.system_prompt), settings.turn)
        self.engines = engines
        self.watchers: list[Callable[[Event | None], None]] = []  # told each event, and None at the end
        self._settings = settings
        self._dialog = Dialog(policy_for(settings, engines, self.options))
        self._facts: deque[facts.Fact] = deque()
        self._stepped = Signal()
        self._events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._tasks = Tasks()
        self._closed = self._has_new_result = False
        self._loop = asyncio.get_running_loop()

        clock, guard = InputClock(self._loop.time()), EchoGuard() if settings.turn.echo_guard else None
        self._tracing = Tracing(self.id, settings, engines, traces, clock, self._emit)
        ear = AudioInput(VoiceDetector(engines.speech_probability()), guard, clock, self._tracing.recorder)
        self._line = AudioOutput(ear, self._emit, round_trip_s)
        conversation = Conversation(engines, settings.llm)
        self._history = conversation.history
        self._tools = ToolRuns(engines.tools, self._history, self._tasks, self._emit, self._tell)
        shop = ResponseContext(conversation, self._tools, Voice(engines.tts, settings), self._line)
        self._replies = Responses(self.id, settings, shop, self._tasks, self._tell)
        self.items = Items(self._history, self._tools, self._emit)
        self._listener = Listener(
            ear,
            hearing_for(self.id, settings, engines),
            Endpointer(settings.turn, self._dialog.policy.words),
            self._tasks,
            self._tell,
            self._heard_so_far,
            self._replies.backdrop,
        )
        self._turns: UserTurns = UserTurns(self._tracing, self._listener, self._history, self._emit)
        self.configure(self.options)  # so that a recording starts with the policy
        if settings.llm.greeting:
            self._tasks.spawn(self._greet())

    async def __aiter__(self) -> AsyncIterator[Event]:
        while (event := await self._events.get()) is not None:
            yield event

    @property
    def is_idle(self) -> bool:
        """Whether nobody is speaking, or about to."""
        return not (
            self._dialog.utterance or self._dialog.reply or self._dialog.awaited or self._tools.is_busy
        )

    @property
    def replying(self) -> str | None:
        """The id of the reply under way."""
        return self._replies.work.id if self._dialog.is_replying else None

    @property
    def backlog(self) -> int:
        """How many events wait to be read."""
        return self._events.qsize()

    async def hear(self, samples: Samples) -> None:
        """Take the microphone's next samples, at 24 kHz."""
        await self._listener.hear(samples)

    def rest(self, seconds: float) -> bool:
        """Whether nothing is going on, so that the next `seconds` of audio may come all at once."""
        return self.is_idle and not self._tools.is_waiting and self._listener.rest(seconds)

    def commit(self) -> None:
        """End the user's turn now, as when a push-to-talk key is let go. `reply` asks for the answer."""
        if not self._listener.has_audio:
            raise RequestError("input_audio_buffer_commit_empty", "There is no audio to commit.")
        self._has_new_result = False
        self._tell(facts.CommitRequested())

    def clear(self) -> None:
        """Forget the audio that has not been committed."""
        self._tell(facts.ClearRequested())
        self._listener.clear()

    def add_message(self, message: Message, item_id: str, after: str | None = None) -> None:
        self.items.add(item_id, message, after)
        if message.role != "system":
            self._has_new_result = message.role == "tool"
        self._context_changed()

    def delete(self, item_id: str) -> None:
        self.items.delete(item_id)
        self._context_changed()

    def reply(self, options: ReplyOptions | None = None) -> None:
        """Answer the conversation as it stands. That interrupts a reply that was written for an older one.

        After a tool's result it interrupts nobody: the client cannot know that the floor is free.
        """
        if options and not (options.in_history or options.spoken):
            self._replies.begin_aside(options)
            return
        waits = self._has_new_result and (options is None or options.continues_conversation)
        if not (waits or self._dialog.can_reply):
            raise RequestError("conversation_already_has_active_response", "A response is in progress.")
        self._has_new_result = False
        if (asked := None if options == self.options.reply else options) != self._replies.asked:
            self._replies.asked = asked
            self._context_changed()
        self._tell(facts.ReplyOwed("request") if waits else facts.ReplyRequested())

    def cancel(self, reply_id: str | None = None) -> None:
        if reply_id in self._replies.asides:
            self._replies.end_aside(reply_id, Outcome.CANCELLED)
        elif reply_id and reply_id != self.replying:
            raise RequestError("response_cancel_not_active", "That response is over.", "response_id")
        elif self._dialog.can_cancel:
            self._tell(facts.CancelRequested())
        else:
            raise RequestError("response_cancel_not_active", "There is no response to cancel.")

    def truncate(self, item_id: str, audio_end_ms: int) -> None:
        """The client stopped playing a reply at `audio_end_ms`."""
        self._replies.truncate(item_id, audio_end_ms)
        if (part := self._replies.playing) and part.item_id == item_id:
            self._tell(facts.CancelRequested())
        self._context_changed()

    def report_playback(self, item_id: str, played_ms: float, underruns: int) -> None:
        """A report that was on its way when its reply ended is ignored."""
        if (part := self._replies.playing) and part.item_id == item_id:
            part.played(round(played_ms * CALL_RATE / 1000), underruns)

    def configure(self, options: CallOptions) -> None:
        self.options = options
        self._replies.options = options.reply
        self._tracing.turn_settings = options.turn
        self._line.cooperative = options.cooperative
        self._listener.detects_turns = options.detects_turns
        self._listener.endpointer = Endpointer(options.turn, self._dialog.policy.words)
        self._tell(facts.ContextChanged(policy_for(self._settings, self.engines, options)))

    async def close(self, drain_s: float = 0) -> None:
        """End the call, after giving a reply up to `drain_s` to be heard to its end."""
        with suppress(TimeoutError):
            async with asyncio.timeout(drain_s):
                await self._stepped.until(lambda: not self._dialog.is_replying)
        if self._closed:
            return
        self._closed = True
        self._tell(facts.HungUp())
        for reply_id in list(self._replies.asides):
            self._replies.end_aside(reply_id, Outcome.HUNG_UP)
        try:
            await asyncio.gather(self._turns.traced(), self._tasks.close())
        finally:
            self._tracing.close()
            self._emit(None)

    def _emit(self, event: Event | None) -> None:
        self._events.put_nowait(event)
        for watcher in self.watchers:
            watcher(event)

    def _heard_so_far(self, text: str, stable: str) -> None:
        self._turns.show_partial(text, stable)
        self._replies.read_ahead(stable)

    async def _greet(self) -> None:
        await asyncio.sleep(GREETING_DELAY_S)
        if not self._history.has_begun:
            self._tell(facts.ReplyOwed("greeting"))

    def _context_changed(self) -> None:
        self._tell(facts.ContextChanged(self._dialog.policy))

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
            case effects.RunTools():
                self._replies.work.run_tools()
            case effects.PauseReply():
                self._replies.work.pause()
            case effects.ResumeReply():
                self._replies.work.resume()
            case effects.EndReply():
                self._turns.add_reply(effect.turn, self._replies.end(effect.outcome), effect.outcome)
            case effects.SetTimer():
                self._loop.call_later(effect.seconds, self._tell, effect.fact)
            case _:
                assert_never(effect)
