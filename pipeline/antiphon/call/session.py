"""One call: commands come in, facts go to `step`, and its effects are carried out. It decides nothing."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import assert_never

from antiphon.audio.echo import EchoGuard
from antiphon.audio.pcm import CALL_RATE, Samples
from antiphon.call.audio_output import AudioOutput
from antiphon.call.context import CallContext
from antiphon.call.engines import Engines
from antiphon.call.keypad import KEYS, Keypad
from antiphon.call.options import CallOptions, ReplyOptions, policy_for
from antiphon.call.program_speech import ProgramSpeech
from antiphon.call.response.output_item import OutputItem
from antiphon.call.response.response import Response
from antiphon.call.response.responses import Responses
from antiphon.call.tool_runs import ToolRuns
from antiphon.call.tracing import Tracing
from antiphon.call.user_turns import UserTurns
from antiphon.conversation.items import Item
from antiphon.dialog import effects, facts
from antiphon.dialog.machines import Outcome
from antiphon.dialog.pauses import PauseProfile
from antiphon.dialog.rules import step
from antiphon.dialog.state import Dialog, Line
from antiphon.errors import RequestError, describe
from antiphon.events import Event, KeyPressed, MessageAdded
from antiphon.ids import new_id
from antiphon.listen.audio_input import AudioInput
from antiphon.listen.clock import InputClock
from antiphon.listen.listener import Listener
from antiphon.listen.vad.detector import VoiceDetector
from antiphon.messages import Message
from antiphon.settings import Settings
from antiphon.settings.turn import PauseSettings
from antiphon.tasks import Signal
from antiphon.tools.toolbox import Toolbox
from antiphon.trace.store import TraceStore
from antiphon.transport.protocol import HUNG_UP, Reason, Transport
from antiphon.transport.reception import Reception

GREETING_DELAY_S = 0.2  # for the client's first messages, which choose the voice and the audio format
LAST_WORD_S = 0.25  # for the caller's loudspeaker to play the end of a goodbye


class Session:
    """Call its methods with what the user does. What happens goes to the transport and the watchers."""

    def __init__(
        self, engines: Engines, settings: Settings, transport: Transport, traces: TraceStore | None = None
    ) -> None:
        options = CallOptions.at_start(settings)
        call = self._call = CallContext(settings, engines, options, self._tell, self._emit)
        self.id, self.engines = call.id, engines
        self.watchers: list[Callable[[Event | None], None]] = []  # told each event, and None at the end
        self.transport = transport
        self._dialog = Dialog(policy_for(settings, engines, options))
        self._facts: deque[facts.Fact] = deque()
        self._stepped = Signal()
        self.end_reason = "caller_hung_up"  # unless something else ends it
        self._ending: Reason | None = None
        self._speech = ProgramSpeech()
        self._opener: Callable[[], Awaitable[None]] | None = None
        self._is_greeting_due = self._is_closing = False
        self._lines_said = self._samples_heard = 0
        self._reception = Reception()
        self._is_closed = self._has_new_result = False

        self._opened_at = asyncio.get_running_loop().time()
        clock = InputClock(self._opened_at)
        self._tracing = Tracing(call, traces, clock, transport.name)
        guard = EchoGuard() if settings.turn.echo_guard else None
        heard = AudioInput(VoiceDetector(engines.speech_probability()), guard, clock, self._tracing.recorder)
        self._tools = ToolRuns(call)
        self._responses = Responses(
            call, self._tools, AudioOutput(transport, heard, engines.vitals.is_crowded), self._speech
        )
        self._listener = Listener(heard, call.recognition_config(), call.tasks, call.tell, self._responses)
        self._turns = UserTurns(call, self._tracing, self._listener)
        self._keypad = Keypad(call.tasks, settings.call.keys_wait_s, self._answer_keys)
        self.configure(options)  # so that a recording starts with the policy
        if settings.turn.pauses != PauseSettings():
            self._tell(facts.PausesRecalled(PauseProfile.of(settings.turn.pauses)))
        for engine in (engines.asr, engines.tts):
            if engine.capabilities.during_call:
                call.tasks.spawn(engine.capabilities.during_call(call.id))
        if settings.llm.greeting:
            self._is_greeting_due = True
            call.tasks.call_later(GREETING_DELAY_S, lambda: None if self._opener else self._greet())

    @property
    def options(self) -> CallOptions:
        return self._call.options

    @property
    def pauses(self) -> PauseSettings:
        """What has been learned of the caller's pauses."""
        return self._dialog.profile.stored()

    @property
    def is_idle(self) -> bool:
        """Whether nobody is speaking, or about to."""
        return not (
            self._dialog.utterance
            or self._dialog.reply
            or self._dialog.awaited
            or self._tools.is_busy
            or self.has_lines
            or self._keypad.keys
        )

    @property
    def is_caller_active(self) -> bool:
        """Whether something is under way that the caller began."""
        return self._turns.has_callers_turn or self._tools.is_busy or bool(self._responses.out_of_band)

    @property
    def is_at_rest(self) -> bool:
        """Whether nothing more will happen until the caller does something."""
        is_busy = self._opener or self._is_greeting_due or self._is_closing or self._dialog.owed
        return self.is_idle and not is_busy and not self._turns.is_tracing

    @property
    def has_lines(self) -> bool:
        return bool(self._speech.texts)

    @property
    def has_ended(self) -> bool:
        return self._dialog.hung_up

    @property
    def toolbox(self) -> Toolbox:
        return self._call.toolbox

    @property
    def conversation(self) -> tuple[Message, ...]:
        return self._call.history.as_heard

    @property
    def replying(self) -> str | None:
        """The id of the reply under way."""
        return self._responses.live.id if self._dialog.is_replying else None

    def item(self, item_id: str, param: str = "item_id") -> Item:
        return self._call.history.visible(item_id, param)

    async def hear(self, samples: Samples, received_at: float | None = None) -> None:
        """Takes the microphone's next samples, at 24 kHz. `received_at` is on the event loop's clock."""
        if not self._dialog.hung_up:
            self._samples_heard += len(samples)
            self._reception.arrived(
                self._samples_heard / CALL_RATE, received_at or asyncio.get_running_loop().time()
            )
            await self._listener.hear(samples, received_at)

    def commit(self) -> None:
        """Ends the user's turn now, as when a push-to-talk key is let go. `reply` asks for the answer."""
        self._listener.catch_up()
        if not self._listener.has_audio:
            raise RequestError("input_audio_buffer_commit_empty", "There is no audio to commit.")
        self._has_new_result = False
        self._tell(facts.CommitRequested())

    def press_key(self, key: str) -> None:
        """Takes one from a telephone's keypad. Like a word, it stops a reply that may be interrupted."""
        if key not in KEYS or self.has_ended:
            return
        self._emit(KeyPressed(key))
        if self._call.settings.call.keys_as_turns:
            if self.replying and self.options.interruptible and not self._dialog.is_protected:
                self._tell(facts.CancelRequested())
            self._keypad.press(key)

    def _answer_keys(self, text: str) -> None:
        self.add_message(Message("user", text), new_id("item"))
        if self.options.auto_reply:
            self._tell(facts.ReplyOwed("request"))

    def clear(self) -> None:
        """Forgets the audio that has not been committed."""
        self._listener.catch_up()
        self._tell(facts.ClearRequested())
        self._listener.clear()

    def add_message(self, message: Message, item_id: str, after: str | None = None) -> None:
        history = self._call.history
        history.insert(item_id, message, after)
        if message.answers:
            self._tools.client_answered(message.answers, message.text)
        self._emit(MessageAdded(item_id, history.before(item_id), message))
        if message.role != "system":
            self._has_new_result = message.role == "tool"
        self._context_changed()

    def delete(self, item_id: str) -> None:
        self._call.history.delete(item_id)
        self._context_changed()

    def reply(self, options: ReplyOptions | None = None) -> None:
        """Answers the conversation as it stands. That interrupts a reply that was written for an older one.

        After a tool's result it interrupts nobody: the client cannot know that the floor is free.
        """
        if self._dialog.hung_up:
            return
        if options and not (options.in_history or options.spoken):
            self._responses.begin_out_of_band(options)
            return
        waits = self._has_new_result and (options is None or options.continues_conversation)
        if not (waits or self._dialog.can_reply or self._dialog.is_protected):
            raise RequestError("conversation_already_has_active_response", "A response is in progress.")
        self._has_new_result = False
        if (asked := None if options == self.options.reply else options) != self._responses.next_options:
            self._responses.next_options = asked
            self._context_changed()
        self._tell(facts.ReplyOwed("request") if waits else facts.ReplyRequested())

    def cancel(self, reply_id: str | None = None) -> None:
        if reply_id in self._responses.out_of_band:
            self._responses.end_out_of_band(reply_id, Outcome.CANCELLED)
        elif reply_id and reply_id != self.replying:
            raise RequestError(
                "response_cancel_not_active", "Cancellation failed: that response is over.", "response_id"
            )
        elif self._dialog.can_cancel:
            self._tell(facts.CancelRequested())
        else:
            raise RequestError("response_cancel_not_active", "Cancellation failed: no active response found.")

    def truncate(self, item_id: str, audio_end_ms: int) -> None:
        """Takes the client's word that it stopped playing a reply at `audio_end_ms`."""
        if self._dialog.is_protected and (item := self._responses.playing) and item.id == item_id:
            return
        has_changed = self._responses.truncate(item_id, audio_end_ms)
        if (item := self._responses.playing) and item.id == item_id:
            self._tell(facts.CancelRequested())
        if has_changed:
            self._context_changed()

    def report_playback(self, item_id: str, played_ms: float, underruns: int) -> None:
        """Takes the client's word for how far it has played. A report on a reply that is over is ignored."""
        item = self._responses.playing
        if item and item.id == item_id and self.transport.capabilities.reports_playback:
            item.played(round(played_ms * CALL_RATE / 1000), underruns)

    def limit_playback(self, item_id: str, most_ms: float) -> None:
        """Takes the transport's word that a reply which has just been paused had not got past `most_ms`."""
        if (item := self._responses.playing) and item.id == item_id:
            now = asyncio.get_running_loop().time()
            item.ledger.hold(min(item.ledger.played(now), round(most_ms * CALL_RATE / 1000)))

    def configure(self, options: CallOptions) -> None:
        before, self._call.options = self.options, options
        if not self._opener and _prefix_of(options) != _prefix_of(before):
            self._responses.read_instructions()
        if options.turn.pauses != before.turn.pauses:
            self._tell(facts.PausesRecalled(PauseProfile.of(options.turn.pauses)))
        self._tell(facts.ContextChanged(policy_for(self._call.settings, self.engines, options)))

    # What the user's program does

    def open_with(self, opener: Callable[[], Awaitable[None]]) -> None:
        """Nobody is greeted or answered until `opener`, which `start` runs, has returned."""
        self._opener = opener
        self._tell(facts.HoldChanged(True))

    def start(self) -> None:
        """Is called once the transport is set up."""
        if self._opener:
            self._call.tasks.spawn(self._open(self._opener))

    def say(self, text: str, interruptible: bool = True) -> asyncio.Future[bool]:
        """Speaks within a reply that waits for its tools, and otherwise once the floor is free."""
        if response := self._responses.waiting_for_tools:
            return asyncio.ensure_future(self._interject(response, response.interject(text), interruptible))
        number, ending = self._speech.add(text)
        self._lines_said += 1
        wait_s = self._opened_at + GREETING_DELAY_S - asyncio.get_running_loop().time()
        request = partial(self._tell, facts.LineRequested(Line(number, interruptible)))
        self._call.tasks.call_later(wait_s, request) if wait_s > 0 else request()
        return ending

    def stop_answering(self) -> None:
        self._is_closing, self._is_greeting_due = True, False
        self._tell(facts.HoldChanged(True))

    def hang_up(self, at_once: bool = False, reason: str = HUNG_UP.code) -> None:
        """Ends the call, once any reply and lines have been heard unless `at_once`."""
        self.stop_answering()
        self._call.tasks.spawn(self._hang_up(at_once, reason))

    async def until_quiet(self) -> None:
        """Returns once what has been begun has been heard, apart from a reply that waits for its tools."""
        while not self.has_ended and (self.has_lines or self._responses.is_speaking):  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    def call_later(self, seconds: float, action: Callable[[], None]) -> None:
        """Unless the call has ended by then."""
        self._call.tasks.call_later(seconds, action)

    async def _open(self, opener: Callable[[], Awaitable[None]]) -> None:
        await opener()
        self._responses.read_instructions()
        if self._is_greeting_due:
            await asyncio.sleep(self._opened_at + GREETING_DELAY_S - asyncio.get_running_loop().time())
        self._opener = None
        self._tell(facts.HoldChanged(self._is_closing))
        self._greet()

    async def _interject(self, response: Response, item: OutputItem, interruptible: bool) -> bool:
        if not interruptible:
            self._tell(facts.ReplyProtected(True))
        was_heard = await response.until_heard(item)
        if was_heard and not interruptible:
            self._tell(facts.ReplyProtected(False))
        return was_heard

    async def _hang_up(self, at_once: bool, reason: str) -> None:
        await self._stepped.until(lambda: at_once or not (self._dialog.is_replying or self.has_lines))
        await asyncio.sleep(LAST_WORD_S if self.options.reply.spoken else 0)
        if not self.has_ended:
            self.end_reason, self._ending = reason, HUNG_UP
            self._tell(facts.HungUp())

    # The end

    async def ended(self) -> Reason | None:
        """Returns when the call has ended, with the reason if that was this side's doing."""
        await self._stepped.until(lambda: self._dialog.hung_up)
        return self._ending

    async def close(self, drain_s: float = 0) -> None:
        """Ends the call, after giving a reply up to `drain_s` to be heard to its end."""
        with suppress(TimeoutError):
            async with asyncio.timeout(drain_s):
                await self._stepped.until(lambda: not self._dialog.is_replying)
        if self._is_closed:
            return
        self._is_closed = True
        self._tell(facts.HungUp())
        self._speech.end_all()
        for reply_id in list(self._responses.out_of_band):
            self._responses.end_out_of_band(reply_id, Outcome.HUNG_UP)
        try:
            await asyncio.gather(self._turns.traced(), self._call.tasks.close())
        finally:
            self._tracing.close(self.end_reason, self.transport.reception() or self._reception)
            for watcher in self.watchers:
                watcher(None)

    def _emit(self, event: Event) -> None:
        carries_events = self.transport.capabilities.carries_events
        if carries_events and not self._speech.withholds(event, self._dialog.is_protected):
            self.transport.send_event(event)
        for watcher in self.watchers:
            watcher(event)

    def _send_withheld(self) -> None:
        for event in self._speech.release():
            self.transport.send_event(event)

    def _greet(self) -> None:
        is_due, self._is_greeting_due = self._is_greeting_due, False
        if is_due and not self._call.history.has_more_than(self._lines_said):
            self._tell(facts.ReplyOwed("greeting"))

    def _context_changed(self) -> None:
        self._tell(facts.ContextChanged(self._dialog.policy))

    def _tell(self, fact: facts.Fact) -> None:
        """Facts that an effect gives rise to wait their turn, so a step is never entered twice."""
        self._facts.append(fact)
        if len(self._facts) > 1:
            return
        try:
            while self._facts and not self._dialog.hung_up:
                self._dialog, to_do = step(self._dialog, self._facts[0])
                self._tracing.stepped(self._facts[0], to_do)
                for effect in to_do:
                    self._carry_out(effect)
                if self._facts.popleft() == facts.ReplyProtected(False):
                    self._send_withheld()
        except Exception as error:
            self.fail(describe(error))
        finally:
            self._facts.clear()
            self._stepped.notify()

    def fail(self, why: str) -> None:
        """Ends the call. After half an effect the parts no longer match the state, so `step` is not asked."""
        self._dialog = Dialog(self._dialog.policy, hung_up=True)
        self._ending = Reason("internal_error", f"The call was ended by a fault: {why}.", True)
        with suppress(Exception):  # the first failure is the one to report
            self._responses.abort()
        self._turns.abort(why)
        self._stepped.notify()

    def _carry_out(self, effect: effects.Effect) -> None:
        match effect:
            case effects.OpenTurn():
                self._turns.open(effect)
            case effects.Transcribe():
                self._listener.transcribe(effect, self._call.request_id(effect.turn))
            case effects.ScoreTurn():
                self._listener.score_turn(effect)
            case effects.AwaitSilence():
                self._listener.await_silence(effect)
            case effects.ShareInterim():
                self._turns.share_interim(effect)
                self._responses.read_ahead(effect.text)
            case effects.EndUtterance():
                self._turns.end_utterance(effect)
            case effects.StoreTranscript():
                self._turns.store_transcript(effect)
            case effects.CloseTurn():
                self._turns.close(effect, self.pauses)
            case effects.BeginReply():
                self._responses.begin(effect)
            case effects.OpenGate():
                self._responses.open_gate(effect.turn, bool(self._dialog.reply and self._dialog.reply.line))
            case effects.RunTools():
                self._responses.live.run_tools()
            case effects.PauseReply():
                self._responses.live.pause()
            case effects.ResumeReply():
                self._responses.live.resume()
            case effects.EndReply():
                response = self._responses.end(effect.outcome, effect.cut_in)
                self._send_withheld()
                self._turns.add_reply(effect.turn, response, effect.outcome)
            case effects.SetTimer():
                self._call.tasks.call_later(effect.seconds, lambda: self._tell(effect.fact))
            case _:
                assert_never(effect)


def _prefix_of(options: CallOptions) -> object:
    """What every prompt begins with."""
    return options.reply.instructions, options.reply.tools, options.toolbox
