"""Draws each benchmark's figures. Every plot of the wait also shows what went wrong."""

import math
from collections.abc import Callable, Sequence

from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from antiphon_app.bench.figures import Figures, is_lagging
from antiphon_app.bench.load import BEND
from antiphon_app.report.style import counted

TEAL, BLUE, AMBER, RED, PLUM, GREY = "#1c9a8c", "#5b7fd6", "#c9962b", "#c0392b", "#a583d1", "#8b8477"
RANKS = {"p50": TEAL, "p95": BLUE, "p99": PLUM}
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "grid.color": "#ebe6dc",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.marker": "o",
    "lines.markersize": 5,
}

Draw = Callable[[Figure, Figures], None]


def save_plot(draw: Draw, figures: Figures, path: str) -> None:
    with rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(layout="constrained", dpi=130)
        draw(figure, figures)
        figure.savefig(path)


def draw_single(figure: Figure, figures: Figures) -> None:
    figure.set_size_inches(11, 4.5)
    spread, by_turn = figure.subplots(1, 2)
    faults = "{cut_ins} cut into, {unanswered} unanswered, {underrun_turns} ran dry".format_map(figures)
    _title(figure, f"First audio over {counted(figures['turns'], 'turn')}: {faults}")
    answered = [turn for turn in figures["each_turn"] if turn["first_audio_ms"] is not None]
    waits = sorted(turn["first_audio_ms"] for turn in answered)
    shares = [rank / figures["turns"] for rank in range(len(waits) + 1)]
    spread.step([*waits[:1], *waits] or [0], shares, where="post", color=TEAL, marker="")
    for rank in ("p50", "p95") if waits else ():
        wait = figures["first_audio_ms"][rank]
        spread.axvline(wait, color=RANKS[rank], ls="--", lw=1, marker="", label=f"{rank} {wait:,.0f} ms")
    if shares[-1] < 1:
        spread.axhspan(shares[-1], 1, color=RED, alpha=0.12, lw=0, label="cut into or unanswered")
    spread.yaxis.set_major_formatter(PercentFormatter(1))
    spread.set(title="Turns answered within a wait", xlabel="ms from the end of speech", ylim=(0, 1.02))
    spread.set_xlim(left=0)
    spread.legend(loc="center left")

    for label, colour, is_dry in (("a turn", GREY, False), ("with an underrun", RED, True)):
        if turns := [turn for turn in answered if bool(turn["underruns"]) == is_dry]:
            by_turn.plot(_of(turns, "number"), _of(turns, "first_audio_ms"), ".", color=colour, label=label)
    rows = figures["by_turn"]
    by_turn.plot(_of(rows, "turn"), _of(rows, "first_audio_ms", "p50"), color=TEAL, label="p50")
    by_turn.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _finish(by_turn, "As a call goes on", "turn within its call", "ms")


def draw_sweep(figure: Figure, figures: Figures) -> None:
    figure.set_size_inches(10, 5)
    axes, rows = figure.subplots(), figures["sweep"]
    _title(figure, f"The wait against cut-ins, over {counted(rows[0]['turns'], 'turn')} at each eagerness")
    cut_ins, p50, p95 = (
        _shares(rows, "cut_ins"),
        *(_of(rows, "first_audio_ms", rank) for rank in ("p50", "p95")),
    )
    axes.plot(cut_ins, p50, color=GREY, lw=1, marker="")
    for index, row in enumerate(rows):
        colour, share = colormaps["viridis"](index / len(rows)), cut_ins[index]
        label = f"{row['eagerness']}: {row['unanswered']} unanswered, {counted(row['underruns'], 'underrun')}"
        axes.plot([share, share], [p50[index], p95[index]], ":_", color=colour, markersize=10)
        axes.plot(share, p50[index], "o", color=colour, markersize=8, label=label)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    widest = max(0.05, *cut_ins)
    axes.set_xlim(-0.04 * widest, 1.1 * widest)
    _finish(axes, "A dot is p50, and its bar reaches p95", "turns cut into", "first audio, ms")
    axes.legend(title="Eagerness", alignment="left", loc="upper left", bbox_to_anchor=(1, 1))


def draw_load(figure: Figure, figures: Figures) -> None:
    figure.set_size_inches(11, 7.5)
    (wait, faults), (cpu, memory) = figure.subplots(2, 2)
    steps, bend = figures["steps"], figures["bend"]
    calls = _of(steps, "calls")
    verdict = f"bends at {bend['calls']} calls" if bend else f"no bend up to {calls[-1]} calls"
    verdict = verdict if bend or len(steps) > 1 else counted(steps[0]["calls"], "call")
    lagging = [str(step["calls"]) for step in steps if is_lagging(step)]
    _title(
        figure, f"Under load: {verdict}" + f" (the callers lagged at {', '.join(lagging)})" * bool(lagging)
    )
    for rank, colour in reversed(RANKS.items()):
        wait.plot(calls, _of(steps, "first_audio_ms", rank), color=colour, label=rank)
    if first := steps[0]["first_audio_ms"]["p95"]:
        wait.axhline(BEND * first, color=GREY, ls=":", marker="", label=f"{BEND} × the first p95")
    kinds = {
        "turns with an underrun": (_shares(steps, "underrun_turns"), RED, "o"),
        "turns unanswered": (_shares(steps, "unanswered"), AMBER, "s"),
        "turns cut into": (_shares(steps, "cut_ins"), BLUE, "^"),
        "calls refused": (_shares(steps, "refused", "calls"), GREY, "x"),
    }
    for label, (shares, colour, marker) in kinds.items():
        faults.plot(calls, shares, color=colour, marker=marker, label=label, clip_on=False, mfc="none")
    faults.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    cpu.plot(calls, _of(steps, "cpu_cores"), color=TEAL, label="server")
    cpu.plot(calls, _of(steps, "caller_cores"), color=GREY, ls="--", label="the callers themselves")
    memory.plot(calls, _of(steps, "memory_mb"), color=TEAL, label="server")
    if figures["idle_mb"]:
        memory.axhline(figures["idle_mb"], color=GREY, ls=":", marker="", label="before any call")
    for axes, title, unit in (
        (wait, "First audio", "ms"),
        (faults, "What went wrong", ""),
        (cpu, "CPU", "cores"),
        (memory, "Resident memory", "MB"),
    ):
        if bend:
            axes.axvline(bend["calls"], color=RED, alpha=0.15, lw=10, marker="", zorder=0)
        axes.set_xlim(0, 1.05 * max(calls))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        _finish(axes, title, "calls at once", unit, least=0.05)


def draw_chunks(figure: Figure, figures: Figures) -> None:
    rows = figures["sizes"]
    figure.set_size_inches(11, 1.6 + 0.32 * len(rows))
    seconds = min(_of(rows, "audio_ms")) / 1000
    _title(figure, f"Chunk size: first packet against total time and underruns, on {seconds:.0f} s of speech")
    sizes = [row["size"] for row in rows]
    names = [counted(size, "word") if isinstance(size, int) else size for size in sizes]
    colours = [TEAL if isinstance(size, int) else BLUE for size in sizes]
    *times, dry = figure.subplots(1, 3, sharey=True)
    for axes, name, title in zip(
        times, ("first_packet_ms", "total_ms"), ("First packet", "Total"), strict=True
    ):
        axes.bar_label(axes.barh(names, _of(rows, name, "p50"), color=colours), fmt="{:,.0f}", padding=4)
        axes.set(title=title, xlabel="ms, p50", xlim=(0, 1.2 * axes.dataLim.x1))
    gaps = [counted(row["underruns"], "gap") if row["underruns"] else "none" for row in rows]
    dry.bar_label(dry.barh(names, _of(rows, "underrun_ms"), color=RED), gaps, padding=4)
    across = f"ms dry, over {counted(rows[0]['readings'], 'reading')}"
    dry.set(title="Underruns", xlabel=across, xlim=(0, 1.3 * max(50, dry.dataLim.x1)))
    dry.invert_yaxis()
    for axes in figure.axes:
        axes.grid(False, axis="y")
        axes.locator_params("x", nbins=5)


def _of(rows: Sequence[Figures], name: str, rank: str | None = None) -> list[float]:
    values = [row[name][rank] if rank else row[name] for row in rows]
    return [math.nan if value is None else value for value in values]


def _shares(rows: Sequence[Figures], name: str, of: str = "turns") -> list[float]:
    return [row[name] / max(row[of], 1) for row in rows]


def _title(figure: Figure, text: str) -> None:
    figure.suptitle(text, x=0.01, ha="left", fontsize=13, fontweight="bold")


def _finish(axes: Axes, title: str, across: str, up: str, least: float = 1) -> None:
    """From zero, so that a small difference looks small, and with room for the legend."""
    axes.set(title=title, xlabel=across, ylabel=up, ylim=(0, max(least, 1.3 * axes.dataLim.y1)))
    axes.legend(loc="upper left", ncols=2)
