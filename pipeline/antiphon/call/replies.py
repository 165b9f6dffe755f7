"""Carries out what turn-taking decides about replies, and keeps history equal to what was heard."""

import asyncio
from collections.abc import AsyncGenerator, Callable

import structlog

from antiphon import events
from antiphon.audio.pcm import CALL_RATE
from antiphon.call.conversation import Conversation
from antiphon.call.ids import request_id
from antiphon.call.line import Line
from antiphon.call.reply import ReplyWork
from antiphon.dialog import effects, facts
from antiphon.dialog.machines import Outcome
from antiphon.dialog.overlap import Backdrop
from antiphon.engines.protocols import Tts
from antiphon.errors import RequestError
from antiphon.messages import Message
from antiphon.settings import Settings
from antiphon.speak.ledger import Ledger
from antiphon.speak.text import Chunker
from antiphon.tasks import Tasks

LEDGERS_KEPT = 50
# A client that times playback by the clock counts a pause as audio, and so overshoots by up to this.
TRUNCATE_SLACK_MS = 2000


class Replies:
    def __init__(
        self,
        call_id: str,
        settings: Settings,
        tts: Tts,
        conversation: Conversation,
        line: Line,
        tasks: Tasks,
        tell: Callable[[facts.Fact], None],
    ) -> None:
        self.live: ReplyWork | None = None
        self._latest: ReplyWork | None = None  # the last one through the gate, live or not
        self._ledgers: dict[str, Ledger] = {}
        self._preparing: asyncio.Task[None] | None = None
        self._call_id = call_id
        self._settings = settings
        self._tts = tts
        self._conversation = conversation
        self._line = line
        self._tasks = tasks
        self._tell = tell

    def begin(self, order: effects.BeginReply) -> None:
        if self._preparing:
            self._preparing.cancel()
        work = self._work_for(order.turn)
        if order.wordless and not self._conversation.history.unanswered:
            text = _fixed(self._settings.turn.reprompt)
        else:
            urgency = work.synthesis.writer_urgency
            text = self._conversation.answer(order, work.timeline, urgency, work.request_id)
        work.task = self._tasks.spawn(self._run(order, work, text))

    def open_gate(self, turn: int) -> None:
        work = self._latest = self._work_for(turn)
        self._conversation.history.add(work.item_id, Message("assistant", ""))
        self._ledgers[work.item_id] = work.ledger
        if len(self._ledgers) > LEDGERS_KEPT:
            del self._ledgers[next(iter(self._ledgers))]
        self._line.emit(events.ReplyStarted(work.item_id))
        work.playout.play()

    def pause(self) -> None:
        assert self.live
        self.live.pause()
        self._note_dropped_playback()
        self._line.emit(events.ReplyPaused(self.live.item_id))

    def resume(self) -> None:
        assert self.live
        self._line.emit(events.ReplyResumed(self.live.item_id))
        self.live.playout.play()

    def end(self, outcome: Outcome) -> ReplyWork:
        work, self.live = self.live, None
        assert work
        work.stop(outcome)
        if outcome is not Outcome.DISCARDED:
            self._note_dropped_playback()
            self._conversation.history.rewrite(work.item_id, work.heard)
            self._line.emit(events.ReplyEnded(work.item_id, outcome, work.heard))
        if outcome is Outcome.COMPLETED:
            self._preparing = self._tasks.spawn(self._conversation.prepare_next_turn())
        return work

    def truncate(self, item_id: str, audio_end_ms: int) -> None:
        ledger = self._ledgers.get(item_id)
        if ledger is None:
            raise RequestError("item_not_found", "That id is not one of the recent replies.", "item_id")
        sent_ms = ledger.sent * 1000 // CALL_RATE
        if audio_end_ms > sent_ms + TRUNCATE_SLACK_MS:
            raise RequestError("invalid_value", f"That reply has only {sent_ms} ms of audio.", "audio_end_ms")
        now = asyncio.get_running_loop().time()
        ledger.hold(min(audio_end_ms * CALL_RATE // 1000, ledger.played(now)))
        self._conversation.history.rewrite(item_id, ledger.heard(now))

    def backdrop(self) -> Backdrop:
        latest = self._latest
        if latest is None:
            return Backdrop()
        return Backdrop(
            speaking=latest is self.live and latest.ledger.sent > 0,
            asked=latest.has_asked,
            echo=latest.just_played if self._line.ear.has_echo else "",
        )

    def _note_dropped_playback(self) -> None:
        if self._line.cooperative:
            self._line.ear.playback_dropped(self._line.comes_back_at())

    def _work_for(self, turn: int) -> ReplyWork:
        """A draft begins before its gate opens; a reply that waits for a transcript, after."""
        if self.live is None:
            chunker = Chunker(self._settings.tts.pronunciations, self._settings.tts.language)
            self.live = ReplyWork(self._tts, chunker, self._line, request_id(self._call_id, turn))
        return self.live

    async def _run(self, order: effects.BeginReply, work: ReplyWork, text: AsyncGenerator[str, None]) -> None:
        structlog.contextvars.bind_contextvars(turn=order.turn)
        self._tell(facts.ReplyFinished(order.reply, await work.run(text)))


async def _fixed(text: str) -> AsyncGenerator[str, None]:
    yield text
