"""Carries out what turn-taking decides about the user's turns, and gives each its one trace record."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from antiphon import events
from antiphon.audio.pcm import LISTEN_RATE
from antiphon.call.response.response import Response
from antiphon.call.tracing import Tracing
from antiphon.conversation.history import History, Item
from antiphon.dialog import effects
from antiphon.dialog.machines import Outcome
from antiphon.ids import new_id
from antiphon.listen.listener import Listener
from antiphon.listen.segment import SpeechSegment
from antiphon.messages import Message
from antiphon.tasks import Tasks
from antiphon.trace.timeline import Timeline

LONGEST_RELEASE_S = 0.9
SILENCE = "[The user has said nothing for a while.]"


@dataclass
class UserTurn:
    source: str
    timeline: Timeline
    capture: SpeechSegment | None
    item_id: str = field(default_factory=lambda: new_id("item"))
    transcript: str | None = None
    reply: str | None = None
    work: Response | None = None


class UserTurns:
    def __init__(
        self, tracing: Tracing, listener: Listener, history: History, emit: Callable[[events.Event], None]
    ) -> None:
        self._tracing = tracing
        self._tasks = Tasks()
        self._listener = listener
        self._history = history
        self._emit = emit
        self._open: dict[int, UserTurn] = {}
        self._transcribing: dict[int, UserTurn] = {}  # a cancelled turn's words may come after it has closed
        self._quiet_since_ms = 0

    def open(self, order: effects.OpenTurn) -> None:
        self._tracing.begin_turn()
        capture = self._listener.open_turn() if order.source in ("voice", "commit") else None
        timeline = capture.timeline if capture else Timeline(asyncio.get_running_loop().time())
        turn = self._open[order.turn] = UserTurn(order.source, timeline, capture)
        if order.source == "request":
            turn.transcript = self._history.unanswered
        elif order.source == "timeout":
            self._emit(events.SilenceTimedOut(turn.item_id, self._quiet_since_ms, self._heard_ms))
            self._commit(turn, SILENCE)
            self._listener.clear()
        elif capture and order.source == "voice":
            self._emit(events.SpeechStarted(turn.item_id, _ms(capture.start)))

    @property
    def _heard_ms(self) -> int:
        return _ms(self._listener.ear.position)

    @property
    def _newest(self) -> UserTurn:
        return self._open[max(self._open)]

    def _commit(self, turn: UserTurn, text: str) -> None:
        self._history.add(turn.item_id, Item(Message("user", text), spoken=True))
        self._emit(events.TurnCommitted(turn.item_id, self._history.before(turn.item_id)))

    def show_partial(self, text: str, stable: str) -> None:
        self._emit(events.PartialTranscript(self._newest.item_id, text, stable))

    def end_utterance(self, order: effects.EndUtterance) -> None:
        capture = self._listener.end_utterance(order.commit)
        if order.turn is None:
            self._note_ignored(capture)
            return
        turn = self._open[order.turn]
        if turn.capture and turn.source == "voice":
            self._emit(events.SpeechStopped(turn.item_id, _ms(turn.capture.voice_end)))
        if order.commit:
            self._transcribing[order.turn] = turn
            self._commit(turn, "")

    def _note_ignored(self, sound: SpeechSegment) -> None:
        """For the reader of a trace who wonders why the reply went on."""
        if self._open and sound.text is not None:
            timeline = self._newest.timeline
            timeline.add("ignored", min(sound.began, sound.timeline.origin), sound.timeline.origin)
            timeline.ignored.append(sound.text)

    def store_transcript(self, order: effects.StoreTranscript) -> None:
        turn = self._transcribing.pop(order.turn)
        assert turn.capture
        turn.transcript = order.text
        self._history.rewrite(turn.item_id, order.text or "")
        seconds = (turn.capture.voice_end - turn.capture.start) / LISTEN_RATE
        self._emit(events.FinalTranscript(turn.item_id, order.text, seconds))

    def add_reply(self, number: int, work: Response, outcome: Outcome) -> None:
        turn = self._open[number]
        if outcome is Outcome.DISCARDED:
            turn.timeline.spans += work.timeline.spans
            turn.timeline.count("drafts_discarded")
            return
        # A turn whose reply called the client's tools has a second reply, and its wait ended only once.
        if turn.timeline.first_audio is not None:
            work.timeline.first_audio = turn.timeline.first_audio
            work.timeline.network_s = turn.timeline.network_s
        turn.timeline.adopt(work.timeline)
        turn.timeline.spans = list(dict.fromkeys(turn.timeline.spans))  # both had a part in a tool's span
        turn.reply, turn.work = f"{turn.reply or ''} {work.heard}".strip(), work

    def close(self, order: effects.CloseTurn) -> None:
        turn = self._open.pop(order.turn)
        self._quiet_since_ms = self._heard_ms
        if order.outcome is Outcome.FAILED:
            self._emit(events.TurnFailed(turn.timeline.error or "unknown"))
        if turn.work and turn.work.task and turn.work.cancelled_at is not None:
            self._tasks.spawn(self._trace_once_released(order, turn, turn.work.task, turn.work.cancelled_at))
        else:
            self._trace(order, turn)

    async def _trace_once_released(
        self, order: effects.CloseTurn, turn: UserTurn, work: asyncio.Task[None], cancelled_at: float
    ) -> None:
        done, _ = await asyncio.wait([work], timeout=LONGEST_RELEASE_S)
        if done:
            released_s = asyncio.get_running_loop().time() - cancelled_at
            turn.timeline.notes["cancel_to_released_ms"] = round(released_s * 1000, 1)
        self._trace(order, turn)

    def _trace(self, order: effects.CloseTurn, turn: UserTurn) -> None:
        texts = (turn.transcript, turn.reply)
        self._tracing.finish_turn(order.turn, turn.source, order.outcome, texts, turn.timeline)

    async def traced(self) -> None:
        """Wait for the records of the turns that have closed."""
        await self._tasks.join()


def _ms(sample: int) -> int:
    return sample * 1000 // LISTEN_RATE
