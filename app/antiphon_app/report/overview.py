"""The report on a run: the percentiles, how the turns ended, the slowest ones, and what to do."""

from collections.abc import Iterator, Mapping

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from antiphon.trace.budget import LINE_OF_STAGE, OUTSIDE_SERVER, over_budget
from antiphon_app.report.advice import Advice
from antiphon_app.report.style import (
    OVER,
    block,
    colour,
    counted,
    figure,
    longest_wait,
    plain,
    share,
    table,
    waited,
)
from antiphon_app.report.summary import Line, Summary
from antiphon_app.report.turns import TracedTurn

PERCENTILES = ("p50", "p95", "p99")
METRIC_LABELS = {
    "first_partial_ms": "first words after {:,.0f} ms",
    "llm_tokens_per_s": "{:,.0f} tokens/s",
    "barge_in_stop_ms": "barge-in stops in {:,.0f} ms",
    "loop_lag_ms": "loop lag {:,.0f} ms",
}


def overview(
    summary: Summary, advice: Advice | None, budget: Mapping[str, float], console: Console
) -> Iterator[RenderableType]:
    heard = f"{counted(summary.turns, 'turn')} in {counted(summary.calls, 'call')}, {summary.heard:,} heard"
    if first_audio := summary.first_audio_ms:
        points = ", ".join(f"{name} {first_audio.waited[name]:,.0f} ms" for name in PERCENTILES)
        yield Text.assemble((f"First audio: {points}", "bold"), (f"  ({heard})", "dim"))
    else:
        yield Text.assemble(("No reply was heard", "bold"), (f"  ({heard})", "dim"))
    yield _health(summary)
    if summary.heard:
        yield from ("", _stages(summary, console), "")
        yield Text(
            "ms. Waited: on the critical path. Took: hidden or not. ! is over budget.",
            "dim",
        )
    if summary.slowest:
        yield from ("", _slowest(summary.slowest, budget, console))
    if advice:
        opening, colon, rest = advice.sentence.partition(":")
        yield from ("", Text.assemble(plain(opening + colon, "bold"), plain(rest)))


def rows(summary: Summary) -> Iterator[tuple[str, Text, Line]]:
    """Each stage and total, in order, with its key and its label."""
    outside = [name for name in summary.stages if name in OUTSIDE_SERVER]
    for name, line in summary.stages.items():
        if summary.in_server and [name] == outside[:1]:
            yield "", Text("in the server", "bold"), summary.in_server
        yield name, plain(f"  {name}" if name in LINE_OF_STAGE else name, colour(name)), line
    if summary.first_audio_ms:
        yield "", Text("first audio", "bold"), summary.first_audio_ms


def _stages(summary: Summary, console: Console) -> Table:
    made = table("stage", "budget", "waited\np50", "p95", "p99", "took\np50", "p95", "p99", "turns\nover")
    made.add_column("waited, p50 to p95" if console.width >= 90 else "", no_wrap=True)
    longest = max([1, *(line.waited["p95"] for line in summary.stages.values())])
    scale = min(max(console.width - 74, 0), 24) / longest
    for name, label, line in rows(summary):
        usual, bad = (round(line.waited[point] * scale) if name else 0 for point in ("p50", "p95"))
        made.add_row(
            label,
            figure(line.limit_ms, style="dim"),
            *(waited(line, point, "" if name else "bold") for point in PERCENTILES),
            *(figure(line.took[point], style="dim") if line.took else "" for point in PERCENTILES),
            Text(f"{share(line.turns_over, summary.heard)} " if line.turns_over else ""),
            Text(block(console) * usual + block(console, False) * (bad - usual), colour(name)),
        )
    return made


def _health(summary: Summary) -> Table:
    """A latency means little without what it cost."""

    def rate(count: int) -> Text:
        return (
            Text(f"{counted(count, 'turn')} ({share(count, summary.turns)})", OVER) if count else Text("none")
        )

    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_row("Outcomes", plain(", ".join(f"{n:,} {outcome}" for outcome, n in summary.outcomes.items())))
    grid.add_row("Cut-ins", rate(summary.cut_ins))
    grid.add_row("Interrupted before heard", rate(summary.interrupted_before_heard))
    grid.add_row("Underruns", rate(summary.turns_with_underruns))
    longest = f", {summary.dead_air_ms['max']:,.0f} ms in the worst" if summary.turns_with_dead_air else ""
    grid.add_row("Dead air", rate(summary.turns_with_dead_air) + longest)
    for error, count in summary.errors.items():
        grid.add_row("Error", plain(f"{error} ({counted(count, 'turn')})", "red"))
    if medians := [METRIC_LABELS[name].format(points["p50"]) for name, points in summary.metrics.items()]:
        grid.add_row("Medians", ", ".join(medians))
    if summary.billed:
        amounts = (
            f"{amount:,.0f} {unit.replace('audio_s', 's of audio').replace('_', ' ')}"
            for unit, amount in summary.billed.items()
        )
        grid.add_row("Billed", ", ".join(amounts))
    if summary.estimated:
        grid.add_row("Estimated first audio", f"{counted(summary.estimated, 'turn')}; no client report")
    return grid


def _slowest(turns: list[TracedTurn], budget: Mapping[str, float], console: Console) -> Table:
    made = table("slowest turns (see --turn)", "ms")
    made.add_column("waiting for", no_wrap=True, max_width=26)
    made.add_column(" said", no_wrap=True, max_width=max(console.width - 66, 8))
    for turn in turns:
        said = plain(f" {turn.transcript or ''}", "italic")
        latency = figure(turn.first_audio_ms, sum(budget.values()))
        made.add_row(plain(turn.id), latency, longest_wait(turn, budget), said)
    return made


def turn_line(turn: TracedTurn, budget: Mapping[str, float]) -> Text:
    """One turn, as it is shown while following."""
    latency = figure(turn.first_audio_ms, sum(budget.values()), "bold")
    latency.align("right", 7)
    parts = [
        Text(f"{moment.astimezone():%H:%M:%S}" if (moment := turn.moment) else "--:--:--", "dim"),
        plain(turn.id, "dim"),
        latency + "ms",
        plain(turn.outcome, OVER if turn.outcome == "failed" else ""),
        longest_wait(turn, budget),
        Text("underrun!" if turn.ran_dry else "", OVER),
        plain(turn.error or turn.transcript or "", "italic"),
    ]
    return Text("  ").join(part for part in parts if part)


def as_json(summary: Summary, budget: Mapping[str, float], percentile: str) -> dict[str, object]:
    def flat(line: Line) -> dict[str, object]:
        took = {"took": line.took} if line.took else {}
        return {**line.waited, **took, "budget_ms": line.limit_ms, "turns_over": line.turns_over}

    def brief(turn: TracedTurn) -> dict[str, object]:
        fields = ("call_id", "turn", "time", "outcome", "first_audio_ms", "stages", "transcript")
        over = over_budget(turn.overruns(budget))
        return {field: getattr(turn, field) for field in fields} | {"over_budget": over}

    return {name: value for name, value in vars(summary).items() if name != "sample"} | {
        "first_audio_ms": summary.first_audio_ms and flat(summary.first_audio_ms),
        "in_server": summary.in_server and flat(summary.in_server),
        "stages": {name: flat(line) for name, line in summary.stages.items()},
        "slowest": [brief(turn) for turn in summary.slowest],
        "over_budget": summary.over_budget(percentile),
    }
