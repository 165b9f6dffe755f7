"""One turn on a time axis, from just before the user finished to just after the reply was heard."""

from collections.abc import Iterator, Mapping

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from antiphon.trace.budget import LINE_OF_STAGE, over_budget
from antiphon.trace.graph import GRAPH, critical_path
from antiphon.trace.spans import TracedSpan, is_number
from antiphon_app.report.style import OVER, block, colour, figure, plain, table
from antiphon_app.report.turns import TracedTurn, in_order
from antiphon_app.report.verdict import verdict

STAGE_OF_ANY_SPAN = {span: stage for span, (stage, _) in GRAPH.items()} | {
    "partial": "asr",
    "turn_model": "endpoint",
    "synthesis": "tts",
}
MARGIN = 0.15  # of the wait, shown on either side


def waterfall(turn: TracedTurn, budget: Mapping[str, float], console: Console) -> Iterator[RenderableType]:
    yield plain(f"{turn.id}: {turn.outcome}. {verdict(turn, budget).sentence}", "bold")
    yield _facts(turn, budget)
    if spans := turn.spans or [
        TracedSpan(step.stage, start, end) for step, start, end in critical_path(turn.steps())
    ]:
        yield from ("", *_chart(spans, turn.first_audio_ms, console))


def _facts(turn: TracedTurn, budget: Mapping[str, float]) -> Table:
    over = over_budget(turn.overruns(budget))
    waited = [
        plain(f"{stage} {ms:,.0f}!", OVER)
        if LINE_OF_STAGE.get(stage, stage) in over
        else plain(f"{stage} {ms:,.0f}")
        for stage in in_order(turn.stages)
        if (ms := turn.stages[stage]) >= 0.5
    ]
    wait = turn.silence_ms
    why = f" ({turn.endpoint.why})" if turn.endpoint and turn.endpoint.why else ""
    metrics = {name: value for name, value in turn.metrics.items() if value}
    facts = {
        "Time": moment.astimezone().isoformat(" ", "seconds") if (moment := turn.moment) else None,
        "User": turn.transcript,
        "Reply": turn.reply,
        "Ignored": " / ".join(words or "(no words)" for words in turn.ignored or ()),
        "Error": turn.error,
        "Dead air": ", ".join(f"{end - start:,.0f} ms from {start:,.0f}" for start, end in turn.dead_air),
        "Endpoint": None if wait is None else f"{wait:,.0f} ms of silence{why}",
        "Metrics": ", ".join(_pair(name, value) for name, value in metrics.items()),
    }
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    for name, fact in facts.items():
        if fact:
            grid.add_row(name, plain(fact))
    if waited:
        grid.add_row("Waited", Text(" + ").join(waited))
    return grid


def _pair(name: str, value: object) -> str:
    if is_number(value):
        return f"{name}={value:.0f}" if name.endswith("_ms") else f"{name}={value:g}"
    return name if value is True else f"{name}={value}"


def _chart(spans: list[TracedSpan], first_audio: float | None, console: Console) -> Iterator[RenderableType]:
    wait = max(first_audio or max(span.last_ms for span in spans), 1)
    left, right, width = -MARGIN * wait, (1 + MARGIN) * wait, min(max(console.width - 44, 16), 80)

    def column(ms: float) -> int:
        return min(max(round((ms - left) / (right - left) * width), 0), width)

    guides = {column(0): "0", column(wait): f"{wait:,.0f}"}
    guide = "|" if console.options.ascii_only else "│"
    made = table("span", "start", "took")
    made.add_column(
        " " * column(0) + "0".ljust(column(wait) - column(0)) + guides[column(wait)], no_wrap=True
    )
    made.add_column(no_wrap=True)
    shown = [span for span in spans if span.start_ms < right and span.last_ms > left]
    for span in sorted(shown, key=lambda span: span.start_ms):
        start = min(column(span.start_ms), width - 1)
        end = max(column(span.last_ms), start + 1)
        empty = "".join(guide if at in guides else " " for at in range(width))
        style = colour(STAGE_OF_ANY_SPAN.get(span.name, span.name))
        bar = block(console, not span.discarded) * (end - start)
        made.add_row(
            plain(f"tool {span.notes.get('name', '')}" if span.name == "tool" else span.name, style),
            figure(span.start_ms),
            figure(None if span.end_ms is None else span.end_ms - span.start_ms),
            Text.assemble((empty[:start], "dim"), (bar, style), (empty[end:], "dim")),
            Text("discarded" if span.discarded else "cut short" if span.is_unfinished else "", "dim"),
        )
    yield made
    if hidden := len(spans) - len(shown):
        yield Text(f"Earlier or later spans left out: {hidden}. --json has them all.", "dim")
