"""One call's side of tracing: its records, and its recording if the settings ask for one."""

import asyncio
from datetime import UTC, datetime, timedelta
from importlib.metadata import version

import structlog

from antiphon import events
from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE
from antiphon.call.context import CallContext
from antiphon.dialog import journal
from antiphon.dialog.effects import Effect
from antiphon.dialog.facts import Fact
from antiphon.dialog.machines import Outcome
from antiphon.dialog.rules import RULES
from antiphon.listen.clock import InputClock
from antiphon.trace.budget import budget_lines
from antiphon.trace.record import VERSION, Heading, Record, make_record
from antiphon.trace.recorder import Recorder
from antiphon.trace.store import TEXT_FIELDS, TraceStore, shortened
from antiphon.trace.timeline import Timeline
from antiphon.transport.reception import Reception

TRACED_TURN_SETTINGS = {"eagerness", "min_wait_ms", "max_wait_ms", "learn", "speculate"}
RELEASE = version("antiphon")

log = structlog.get_logger()


class Tracing:
    def __init__(
        self, call: CallContext, store: TraceStore | None, clock: InputClock, transport: str
    ) -> None:
        self._transport = transport
        self.recorder = Recorder(store, call.id) if store and call.settings.traces.record else None
        self._call = call
        self._budget = budget_lines(call.settings.budget)
        self._engines = call.engines
        self._store = store
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._began, self._started = self._loop.time(), datetime.now(UTC)
        self._has_turns = False
        self._billed = self._engines.meter.open(call.id)
        self._traced_bill = dict(self._billed)
        self._engines.vitals.call_started()
        if self.recorder:
            self.recorder.log(
                {"version": journal.VERSION, "rules": RULES, "call_id": call.id, "antiphon": RELEASE}
            )

    def stepped(self, fact: Fact, to_do: list[Effect]) -> None:
        if self.recorder:
            at_ms, effects = round((self._loop.time() - self._began) * 1000), list(map(journal.encode, to_do))
            self.recorder.log({"at_ms": at_ms, "fact": journal.encode(fact), "effects": effects})

    def begin_turn(self) -> None:
        self._has_turns = True
        self._engines.vitals.turn_opened()

    def finish_turn(
        self,
        turn: int,
        source: str,
        outcome: Outcome,
        texts: tuple[str | None, str | None],
        timeline: Timeline,
    ) -> None:
        timeline.notes |= self._engines.vitals.turn_closed(since=timeline.origin)
        heading = Heading(self._call.id, turn, source, outcome, *texts, self._setup(), self._place(timeline))
        now = self._loop.time()
        record = make_record(heading, timeline, now, self._started + timedelta(seconds=now - self._began))
        record["metrics"] |= {
            f"billed_{unit}": round(amount - self._traced_bill[unit], 3)
            for unit, amount in self._billed.items()
        }
        self._traced_bill = dict(self._billed)
        kept = shortened(record)
        facts = {key: kept[key] for key in ("turn", "outcome", "first_audio_ms", "over_budget", *TEXT_FIELDS)}
        if outcome is Outcome.FAILED:
            log.warning("turn failed", reason=timeline.error, **facts)
        else:
            log.info("turn", **facts)
        if self._store:
            self._store.write(record)
        if self.recorder:
            self.recorder.log({"trace": kept})
        self._call.emit(events.TurnTraced(record))

    def close(self, reason: str, reception: Reception) -> None:
        self._engines.vitals.call_ended()
        self._engines.meter.close(self._call.id)
        if self._store:
            record = {
                "version": VERSION,
                "call_id": self._call.id,
                "started": self._started.isoformat(timespec="milliseconds"),
                "seconds": round(self._loop.time() - self._began, 3),
                "reason": reason,
                "transport": self._transport,
                "loss": reception.loss,
                "jitter_ms": reception.jitter_ms,
                "billed": {unit: round(amount, 3) for unit, amount in self._billed.items()},
            }
            self._store.write_call(record, self._has_turns)
        if self.recorder:
            self.recorder.close()

    def _setup(self) -> Record:
        turn = self._call.options.turn.model_dump(include=TRACED_TURN_SETTINGS)
        turn["model"] = self._engines.turn_model is not None
        return {
            **self._engines.names,
            "turn": turn,
            "transport": self._transport,
            "budget_ms": self._budget,
            "antiphon": RELEASE,
        }

    def _place(self, timeline: Timeline) -> Record | None:
        if self.recorder is None:
            return None
        seconds = self._clock.sample_at(timeline.origin) / LISTEN_RATE + self.recorder.skipped / CALL_RATE
        return {"file": self.recorder.file, "zero_ms": round(seconds * 1000)}
