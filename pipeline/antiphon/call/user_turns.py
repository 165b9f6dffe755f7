"""Carries out what turn-taking decides about the user's turns, and gives each its one trace record."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from antiphon import events
from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE
from antiphon.call.context import CallContext
from antiphon.call.response.response import Response
from antiphon.call.tracing import Tracing
from antiphon.dialog import effects
from antiphon.dialog.machines import Outcome
from antiphon.ids import new_id
from antiphon.listen.listener import Listener
from antiphon.listen.segment import SpeechSegment
from antiphon.settings.turn import PauseSettings
from antiphon.tasks import Tasks
from antiphon.trace.timeline import Timeline

LONGEST_RELEASE_S = 0.9
SILENCE = "[The user has said nothing for a while.]"


@dataclass
class UserTurn:
    source: str
    timeline: Timeline
    segment: SpeechSegment | None
    item_id: str = field(default_factory=lambda: new_id("item"))
    transcript: str | None = None
    reply: str | None = None
    response: Response | None = None


class UserTurns:
    def __init__(self, call: CallContext, tracing: Tracing, listener: Listener) -> None:
        self._tracing = tracing
        self._tasks = Tasks()  # not the call's, since these must finish after it hangs up
        self._listener = listener
        self._history = call.history
        self._emit = call.emit
        self._open: dict[int, UserTurn] = {}
        self._transcribing: dict[int, UserTurn] = {}  # a cancelled turn's words may come after it has closed
        self._quiet_since_ms = 0

    def open(self, effect: effects.OpenTurn) -> None:
        self._tracing.begin_turn()
        segment = self._listener.open_turn() if effect.source in ("voice", "commit") else None
        timeline = segment.timeline if segment else Timeline(asyncio.get_running_loop().time())
        turn = self._open[effect.turn] = UserTurn(effect.source, timeline, segment)
        if effect.source == "request":
            turn.transcript = self._history.unanswered
        elif effect.source == "timeout":
            self._emit(events.SilenceTimedOut(turn.item_id, self._quiet_since_ms, self._heard_ms))
            self._commit(turn, SILENCE)
            self._listener.clear()
        elif segment and effect.source == "voice":
            self._emit(events.SpeechStarted(turn.item_id, _ms(segment.start)))

    @property
    def has_callers_turn(self) -> bool:
        return any(turn.source not in ("say", "greeting", "timeout") for turn in self._open.values())

    @property
    def _heard_ms(self) -> int:
        return _ms(self._listener.input.position + self._listener.input.unheard * LISTEN_RATE // CALL_RATE)

    @property
    def _newest(self) -> UserTurn:
        return self._open[max(self._open)]

    def _commit(self, turn: UserTurn, text: str) -> None:
        self._history.add_user_speech(turn.item_id, text)
        self._emit(events.TurnCommitted(turn.item_id, self._history.before(turn.item_id)))

    def share_interim(self, effect: effects.ShareInterim) -> None:
        self._emit(events.PartialTranscript(self._open[effect.turn].item_id, effect.text, effect.stable))

    def end_utterance(self, effect: effects.EndUtterance) -> None:
        segment = self._listener.end_utterance(effect.commit)
        if effect.turn is None:
            self._note_ignored(segment)
            return
        turn = self._open[effect.turn]
        if turn.segment and turn.source == "voice":
            self._emit(events.SpeechStopped(turn.item_id, _ms(turn.segment.voice_end)))
        if effect.commit:
            self._transcribing[effect.turn] = turn
            self._commit(turn, "")

    def _note_ignored(self, sound: SpeechSegment) -> None:
        """For the reader of a trace who wonders why the reply went on."""
        if self._open and sound.text is not None:
            timeline = self._newest.timeline
            timeline.add("ignored", min(sound.began, sound.timeline.origin), sound.timeline.origin)
            timeline.ignored.append(sound.text)

    def store_transcript(self, effect: effects.StoreTranscript) -> None:
        turn = self._transcribing.pop(effect.turn)
        assert turn.segment
        turn.transcript = effect.text
        self._history.set_text(turn.item_id, effect.text or "")
        seconds = (turn.segment.voice_end - turn.segment.start) / LISTEN_RATE
        self._emit(events.FinalTranscript(turn.item_id, effect.text, seconds))

    def add_reply(self, number: int, response: Response, outcome: Outcome) -> None:
        turn = self._open[number]
        if outcome is Outcome.DISCARDED:
            turn.timeline.spans += response.timeline.spans
            turn.timeline.count("drafts_discarded")
            return
        # A turn whose reply called the client's tools has a second reply, and its wait ended only once.
        if turn.timeline.first_audio is not None:
            response.timeline.first_audio = turn.timeline.first_audio
            response.timeline.network_s = turn.timeline.network_s
        turn.timeline.adopt(response.timeline)
        turn.timeline.spans = list(dict.fromkeys(turn.timeline.spans))  # both had a part in a tool's span
        turn.reply, turn.response = f"{turn.reply or ''} {response.heard}".strip(), response

    def close(self, effect: effects.CloseTurn, pauses: PauseSettings) -> None:
        turn = self._open.pop(effect.turn)
        turn.timeline.closed_at = asyncio.get_running_loop().time()
        turn.timeline.pauses = pauses.model_dump(mode="json")
        self._quiet_since_ms = self._heard_ms
        if effect.outcome is Outcome.FAILED:
            self._emit(events.TurnFailed(turn.timeline.error or "unknown"))
        if turn.response and turn.response.task and turn.response.cancelled_at is not None:
            self._tasks.spawn(
                self._trace_once_released(effect, turn, turn.response.task, turn.response.cancelled_at)
            )
        else:
            self._trace(effect, turn)

    async def _trace_once_released(
        self, effect: effects.CloseTurn, turn: UserTurn, task: asyncio.Task[None], cancelled_at: float
    ) -> None:
        done, _ = await asyncio.wait([task], timeout=LONGEST_RELEASE_S)
        if done:
            released_s = asyncio.get_running_loop().time() - cancelled_at
            turn.timeline.notes["cancel_to_released_ms"] = round(released_s * 1000, 1)
        self._trace(effect, turn)

    def _trace(self, effect: effects.CloseTurn, turn: UserTurn) -> None:
        texts = (turn.transcript, turn.reply)
        self._tracing.finish_turn(effect.turn, turn.source, effect.outcome, texts, turn.timeline)

    def abort(self, why: str) -> None:
        """Traces every open turn as failed."""
        while self._open:
            number = min(self._open)
            turn = self._open.pop(number)
            turn.timeline.error = why
            with suppress(Exception):  # the first failure is the one to report
                self._trace(effects.CloseTurn(number, Outcome.FAILED), turn)

    @property
    def is_tracing(self) -> bool:
        """Whether a turn has closed, and its record is still to come."""
        return bool(self._tasks)

    async def traced(self) -> None:
        """Wait for the records of the turns that have closed."""
        await self._tasks.join()


def _ms(sample: int) -> int:
    return sample * 1000 // LISTEN_RATE
