"""Carries out what turn-taking decides about replies, and keeps history equal to what was heard."""

import asyncio
from collections.abc import Callable

import structlog

from antiphon import events
from antiphon.audio.pcm import CALL_RATE
from antiphon.call.options import ReplyOptions
from antiphon.call.response.response import Response, ResponseContext
from antiphon.call.response.spoken_item import SpokenItem
from antiphon.dialog import effects, facts
from antiphon.dialog.machines import Outcome
from antiphon.dialog.overlap import Backdrop
from antiphon.errors import RequestError
from antiphon.ids import request_id
from antiphon.settings import Settings
from antiphon.speak.playout.ledger import Ledger
from antiphon.tasks import Tasks

LEDGERS_KEPT = 50
MOST_ASIDES = 4
# A client that times playback by the clock counts a pause as audio, and so overshoots by up to this.
TRUNCATE_SLACK_MS = 2000


class Responses:
    def __init__(
        self,
        call_id: str,
        settings: Settings,
        shop: ResponseContext,
        tasks: Tasks,
        tell: Callable[[facts.Fact], None],
    ) -> None:
        self.options = ReplyOptions(settings.llm.system_prompt)
        self.asked: ReplyOptions | None = None  # for the next reply through the gate alone
        self.live: Response | None = None
        self.asides: dict[str, Response] = {}  # written replies outside the conversation, by id
        self._latest: Response | None = None  # the last one through the gate, live or not
        self._ledgers: dict[str, Ledger] = {}  # of replies that have ended
        self._preparing: asyncio.Task[None] | None = None
        self._call_id = call_id
        self._settings = settings
        self._shop = shop
        self._history = shop.conversation.history
        self._tasks = tasks
        self._tell = tell

    def begin(self, order: effects.BeginReply) -> None:
        if self._preparing:
            self._preparing.cancel()
        work = self._work_for(order.turn)
        work.task = self._tasks.spawn(self._run(order, work))

    def open_gate(self, turn: int) -> None:
        work = self._latest = self._work_for(turn)
        self.asked = None
        work.timeline.spans += self._shop.tools.unspoken
        self._shop.tools.unspoken.clear()
        work.open_gate()

    @property
    def work(self) -> Response:
        assert self.live, "turn-taking acts only on a live reply"
        return self.live

    def end(self, outcome: Outcome) -> Response:
        work, self.live = self.work, None
        work.stop(outcome)
        self._shop.tools.stop_waiting()
        self._ledgers |= _ledgers_of(work)
        while len(self._ledgers) > LEDGERS_KEPT:
            del self._ledgers[next(iter(self._ledgers))]
        if outcome is Outcome.COMPLETED:
            self._prepare()
        return work

    def read_ahead(self, stable: str) -> None:
        """Let our own model read the settled words of a turn in progress, so that few are left at its end."""
        is_free = self.live is None and (self._preparing is None or self._preparing.done())
        if stable and is_free and self._settings.turn.speculate and not self._settings.llm.is_remote:
            self._prepare(stable)

    def _prepare(self, so_far: str = "") -> None:
        reading = self._shop.conversation.prepare_next_turn(self.options, self._call_id, so_far)
        self._preparing = self._tasks.spawn(reading)

    def begin_aside(self, options: ReplyOptions) -> None:
        """It takes nobody's turn, so turn-taking never hears of it."""
        if len(self.asides) >= MOST_ASIDES:
            message = f"Only {MOST_ASIDES} out-of-band responses can run at once. Wait for one to end."
            raise RequestError("conversation_already_has_active_response", message, "response.conversation")
        work = Response(self._shop, options, self._call_id)
        self.asides[work.id] = work
        work.open_gate()
        work.task = self._tasks.spawn(self._run_aside(work))

    def end_aside(self, reply_id: str, outcome: Outcome) -> None:
        work = self.asides.pop(reply_id)
        work.stop(outcome)
        if outcome is Outcome.FAILED:
            self._shop.line.emit(events.TurnFailed(work.timeline.error or "unknown"))

    @property
    def playing(self) -> SpokenItem | None:
        part = self.live.current if self.live else None
        return part if isinstance(part, SpokenItem) and part.is_announced else None

    def truncate(self, item_id: str, audio_end_ms: int) -> None:
        ledger = (self._ledgers | (_ledgers_of(self.live) if self.live else {})).get(item_id)
        if ledger is None:
            raise RequestError(
                "item_not_found", "That id is not one of the recent spoken replies.", "item_id"
            )
        sent_ms = ledger.sent * 1000 // CALL_RATE
        if audio_end_ms > sent_ms + TRUNCATE_SLACK_MS:
            raise RequestError("invalid_value", f"That reply has only {sent_ms} ms of audio.", "audio_end_ms")
        now = asyncio.get_running_loop().time()
        ledger.hold(min(audio_end_ms * CALL_RATE // 1000, ledger.played(now)))
        self._history.rewrite(item_id, ledger.heard(now))

    def backdrop(self) -> Backdrop:
        parts = self._latest.parts if self._latest else []
        last = next((p for p in reversed(parts) if isinstance(p, SpokenItem) and p.ledger.sent), None)
        if last is None:
            return Backdrop()
        return Backdrop(
            speaking=self._latest is self.live,
            asked=last.has_asked,
            echo=last.just_played if self._shop.line.ear.has_echo else "",
        )

    def _work_for(self, turn: int) -> Response:
        """A draft begins before its gate opens; a reply that waits for a transcript, after."""
        if self.live is None:
            self.live = Response(self._shop, self.asked or self.options, request_id(self._call_id, turn))
        return self.live

    def _script_for(self, order: effects.BeginReply) -> str | None:
        if order.greets:
            return self._settings.llm.greeting
        return self._settings.turn.reprompt if order.wordless and not self._history.unanswered else None

    async def _run(self, order: effects.BeginReply, work: Response) -> None:
        structlog.contextvars.bind_contextvars(turn=order.turn)
        wanted = facts.ToolsWanted(order.reply)
        if order.misheard:
            outcome = Outcome.FAILED
        else:
            outcome = await work.run(lambda: self._tell(wanted), order.draft_for, self._script_for(order))
        if outcome is Outcome.FAILED:
            await work.apologise(self._settings.faults.apology)
        self._tell(facts.ReplyFinished(order.reply, outcome))

    async def _run_aside(self, work: Response) -> None:
        self.end_aside(work.id, await work.run(work.run_tools))


def _ledgers_of(work: Response) -> dict[str, Ledger]:
    return {
        part.item_id: part.ledger for part in work.parts if isinstance(part, SpokenItem) and part.is_announced
    }
