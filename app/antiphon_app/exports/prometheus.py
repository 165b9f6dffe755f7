"""Histograms and counters for `/metrics`. No label takes a value that a caller could choose."""

import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from antiphon.dialog.machines import Outcome
from antiphon.engines.metering import UNITS
from antiphon.settings import BudgetSettings
from antiphon.trace.budget import budget_lines
from antiphon.trace.graph import STAGES
from antiphon.trace.record import Record
from antiphon.trace.spans import is_number
from antiphon_app.report.turns import TracedTurn, as_turn

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.15, 0.18, 0.25, 0.3, 0.4, 0.5, 0.65, 0.8, 0.93, 1.13, 1.5, 2, 3, 5, 10)
JITTERS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)
LOSSES = (0.001, 0.005, 0.01, 0.03, 0.05, 0.1, 0.2)
OUTCOMES = tuple(str(outcome) for outcome in Outcome if outcome is not Outcome.DISCARDED)
ENGINES = ("asr", "llm", "tts")
ENGINE_OF_SPAN = {"asr": "asr", "llm": "llm", "generation": "llm", "tts": "tts", "synthesis": "tts"}


class TurnMetrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def histogram(
            name: str, summary: str, *labels: str, buckets: tuple[float, ...] = BUCKETS
        ) -> Histogram:
            return Histogram(
                f"antiphon_{name}_seconds", summary, labels, buckets=buckets, registry=self.registry
            )

        def counter(name: str, summary: str, **labels: tuple[str, ...]) -> Counter:
            made = Counter(f"antiphon_{name}", summary, list(labels), registry=self.registry)
            for values in labels.values():
                for value in values:
                    made.labels(value)  # from zero, or a rate would miss the first one
            return made

        self._first_audio = histogram("first_audio", "From the end of speech to the first audible sample.")
        self._waited = histogram("stage_wait", "A stage's time on the critical path.", "stage")
        self._took = histogram("stage_duration", "A stage's time, hidden or not.", "stage")
        self._of_metric = {
            "barge_in_stop_ms": histogram("barge_in_stop", "From a sound's onset to the reply's silence."),
            "loop_lag_ms": histogram("loop_lag", "The event loop's worst delay during a turn."),
        }
        self._turns = counter("turns", "Turns, by how they ended.", outcome=OUTCOMES)
        self._errors = counter("errors", "Errors, by the engine at work.", engine=(*ENGINES, "other"))
        self._fallbacks = counter("fallbacks", "Turns that a fallback engine worked on.", engine=ENGINES)
        lines = (*budget_lines(BudgetSettings()), "tool")
        self._overruns = counter("over_budget", "Turns that overran a line of the budget.", line=lines)
        self._underruns = counter("underruns", "Times that a reply ran dry.", side=("server", "client"))
        self._unheard = counter("interrupted_before_heard", "Replies that the user spoke before.")
        self._cut_ins = counter("cut_ins", "Replies that were heard before the user had finished.")
        self._dead_air = histogram("dead_air", "Long silences within a reply, in each turn that had any.")
        self._billed = counter("billed", "What was sent to engines that charge for it.", unit=UNITS)
        self._calls = counter("calls", "Calls that have ended.", transport=(), reason=())
        self._jitter = histogram(
            "jitter", "A call's mean change in delay between packets.", "transport", buckets=JITTERS
        )
        summary = "The share of a call's packets that never came."
        self._loss = Histogram(
            "antiphon_packet_loss_ratio", summary, ["transport"], buckets=LOSSES, registry=self.registry
        )

    def observe_call(self, record: Record) -> None:
        self._calls.labels(record["transport"], record["reason"]).inc()
        if record["jitter_ms"] is not None:
            self._jitter.labels(record["transport"]).observe(record["jitter_ms"] / 1000)
            self._loss.labels(record["transport"]).observe(record["loss"])

    def observe(self, record: Record) -> None:
        turn = as_turn(record)
        self._turns.labels(turn.outcome if turn.outcome in OUTCOMES else "other").inc()
        if turn.error or turn.outcome == "failed":
            self._errors.labels(_failed_engine(turn)).inc()
        fell_back = {ENGINE_OF_SPAN.get(span.name) for span in turn.spans if span.notes.get("fallback")}
        for engine in fell_back.intersection(ENGINES):
            self._fallbacks.labels(engine).inc()
        if turn.first_audio_ms is not None and turn.was_waited_for:
            self._first_audio.observe(turn.first_audio_ms / 1000)
            for histogram, stages in ((self._waited, turn.stages), (self._took, turn.taken())):
                for stage, ms in stages.items():
                    histogram.labels(stage if stage in STAGES else "other").observe(ms / 1000)
        self._unheard.inc(turn.was_interrupted_before_heard)
        self._cut_ins.inc(turn.was_cut_in)
        for unit in UNITS:
            self._billed.labels(unit).inc(max(turn.metric(f"billed_{unit}"), 0))
        if turn.dead_air_ms:
            self._dead_air.observe(turn.dead_air_ms / 1000)
        for name, histogram in self._of_metric.items():
            if is_number(value := turn.metrics.get(name)):
                histogram.observe(value / 1000)
        for line in record.get("over_budget") or ():
            self._overruns.labels(line).inc()
        for side, name in (("server", "underruns"), ("client", "client_underruns")):
            self._underruns.labels(side).inc(max(turn.metric(name), 0))


@dataclass(frozen=True)
class Scrape(Collector):
    """The server at one moment."""

    turns: TurnMetrics | None  # none until the engines are warm
    calls: int
    max_calls: int
    refusals: Mapping[str, int] = field(default_factory=dict)  # by reason
    limits_reached: Mapping[str, int] = field(default_factory=dict)  # by limit
    is_draining: bool = False
    is_healthy: bool = True
    tasks: int = 0
    capacity: int = 0
    lost_writes: int = 0

    def collect(self) -> Iterator[Metric]:
        for name, summary, value in (
            ("ready", "Whether the engines are warm.", self.turns is not None),
            ("healthy", "Whether no engine has hung.", self.is_healthy),
            ("draining", "Whether it is waiting for its calls to end, to stop.", self.is_draining),
            ("active_calls", "Calls in progress.", self.calls),
            ("max_calls", "The most calls that are taken at once.", self.max_calls),
            ("capacity_calls", "The most calls that the measured load allows.", self.capacity),
            ("tasks", "Tasks on the event loop.", self.tasks),
            ("threads", "Python's threads.", threading.active_count()),
        ):
            yield GaugeMetricFamily(f"antiphon_{name}", summary, value)
        for name, summary, label, counts in (
            ("calls_refused", "Calls turned away.", "reason", self.refusals),
            ("limits_reached", "Times that a limit ended or slowed a call.", "limit", self.limits_reached),
        ):
            counter = CounterMetricFamily(f"antiphon_{name}", summary, labels=[label])
            for kind, count in counts.items():
                counter.add_metric([kind], count)
            yield counter
        summary = "Traces and pieces of recordings that could not be written."
        yield CounterMetricFamily("antiphon_lost_writes", summary, self.lost_writes)
        if self.turns:
            yield from self.turns.registry.collect()

    def as_text(self) -> bytes:
        return generate_latest(self)


def _failed_engine(turn: TracedTurn) -> str:
    """The last engine that was set to work and did not finish, or else the last that was set to work."""
    spans = [span for span in turn.spans if span.name in ENGINE_OF_SPAN and not span.discarded]
    last = max(spans, key=lambda span: (span.is_unfinished, span.start_ms), default=None)
    return ENGINE_OF_SPAN[last.name] if last else "other"
