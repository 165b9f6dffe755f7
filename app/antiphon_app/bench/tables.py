"""Each benchmark's figures, for a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table

from antiphon_app.bench.figures import Figures, is_lagging
from antiphon_app.report.style import OVER, counted, plain, share, table

MOST_ERRORS = 5


def show_single(figures: Figures) -> Iterator[RenderableType]:
    def of_turns(name: str) -> str:
        count, turns = figures[name], figures["turns"]
        return f"{count} of {counted(turns, 'turn')} ({share(count, turns)})"

    barge_in, dry = figures["barge_in"], ""
    if figures["underruns"]:
        dry = f", {figures['underrun_ms']:,.0f} ms in all; {counted(figures['stuttered'], 'turn')} stuttered"
    lines = Table.grid(padding=(0, 2))
    lines.add_row("First audio", _spread(figures["first_audio_ms"]), style="bold")
    lines.add_row("Cut into", of_turns("cut_ins"))
    lines.add_row("Unanswered", of_turns("unanswered"))
    lines.add_row("Underruns", f"{figures['underruns']}{dry}")
    for name in ("word_error_rate", "character_error_rate"):
        if figures[name] is not None:
            lines.add_row(name.replace("_", " ").capitalize(), f"{figures[name]:.1%}")
    if tried := barge_in["stopped"] + barge_in["ignored"]:
        lines.add_row(
            "Barge-in stop", f"{_spread(barge_in['stop_ms'])}; stopped {barge_in['stopped']} of {tried}"
        )
    yield lines
    if len(figures["by_turn"]) > 1:
        yield ""
        yield _waits("Turn of its call", "turn", figures["by_turn"], "p50_over_first")
    yield from _warnings([figures])


def show_sweep(figures: Figures) -> Iterator[RenderableType]:
    yield _waits("Eagerness", "eagerness", figures["sweep"])
    yield from _warnings(figures["sweep"])


def show_load(figures: Figures) -> Iterator[RenderableType]:
    steps, bend, held = figures["steps"], figures["bend"], figures["held_calls"]
    yield _waits("Calls", "calls", steps, "p95_over_first", ranks=("p50", "p95", "p99"))
    yield ""
    headings = ("refused", "dropped", "barge-in\np50 ms", "server\ncores", "server\nMB", "MB\na call")
    costs = table("Calls", *headings, "callers'\ncores", "callers' lag\np99 ms")
    for step in steps:
        counts = (step["calls"], step["refused"], step["dropped"], step["barge_in"]["stop_ms"]["p50"])
        server = (_cell(step["cpu_cores"], 2), _cell(step["memory_mb"]), _cell(step["mb_per_call"], 1))
        callers = (_cell(step["caller_cores"], 2), _cell(step["caller_lag_ms"]["p99"]))
        costs.add_row(*map(_cell, counts), *server, *callers)
    yield costs
    if bend:
        verdict = f"Held {counted(held, 'call')}. " if held else ""
        yield f"\n{verdict}Bends at {bend['calls']}: {'; '.join(bend['why'])}."
    elif len(steps) > 1:
        yield f"\nNo bend up to {held} calls."
    yield from _warnings(steps)


def show_chunks(figures: Figures) -> Iterator[RenderableType]:
    headings = ("chunks", "first packet\np50 ms", "first audio\np50 ms", "total\np50 ms", "first\n/ total")
    sizes = table("Words, or preset", *headings, "underruns", "dry\nms")
    for row in figures["sizes"]:
        times = (_cell(row[name]["p50"]) for name in ("first_packet_ms", "first_audio_ms", "total_ms"))
        faults = (_cell(row["underruns"]), _cell(row["underrun_ms"]))
        sizes.add_row(
            str(row["size"]), _cell(row["chunks"]), *times, _cell(row["first_over_total"], 2), *faults
        )
    yield sizes


def _waits(
    title: str, key: str, rows: Sequence[Figures], relative: str = "", ranks: Sequence[str] = ("p50", "p95")
) -> Table:
    against = [f"{relative[:3]} /\nthe first"] if relative else []
    headings = (
        *(f"{rank}\nms" for rank in ranks),
        *against,
        "cut\ninto",
        "unanswered",
        "underruns",
        "stuttered",
    )
    made = table(title, "turns", *headings)
    for row in rows:
        waits = [_cell(row["first_audio_ms"][rank]) for rank in ranks] + [
            _cell(row[relative], 2) for _ in against
        ]
        faults = (_cell(row[name]) for name in ("cut_ins", "unanswered", "underruns", "stuttered"))
        made.add_row(str(row[key]), _cell(row["turns"]), *waits, *faults)
    return made


def _warnings(runs: Sequence[Figures]) -> Iterator[RenderableType]:
    errors = sum((Counter(run["errors"]) for run in runs), Counter[str]())
    for message, count in errors.most_common(MOST_ERRORS):
        yield plain(f"{counted(count, 'error')}: {message}", OVER)
    if lag := max((run["caller_lag_ms"]["p99"] for run in runs if is_lagging(run)), default=0):
        advice = "so some of these waits and underruns are not the server's; stop other work on this machine"
        yield plain(f"The benchmark itself ran up to {lag:,.0f} ms late (p99), {advice}.", OVER)


def _spread(ms: Figures) -> str:
    return "none" if ms["p50"] is None else f"p50 {ms['p50']:,.0f} ms, p95 {ms['p95']:,.0f} ms"


def _cell(value: float | None, decimals: int = 0) -> str:
    return "- " if value is None else f"{value:,.{decimals}f} "
