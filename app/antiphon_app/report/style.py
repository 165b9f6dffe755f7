"""The pieces that every view is drawn from. Text from a trace reaches the terminal only through `plain`."""

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from antiphon.printable import printable
from antiphon.trace.budget import over_budget
from antiphon_app.report.causes import slowest_tool
from antiphon_app.report.summary import Line
from antiphon_app.report.turns import TracedTurn

COLOURS = {
    "endpoint": "#c9962b",
    "queue": "#8a6a4f",
    "asr": "#d2623a",
    "first_text": "#5b7fd6",
    "llm": "#5b7fd6",
    "chunk": "#a583d1",
    "tool": "#bf4f88",
    "tts": "#1c9a8c",
    "network": "#4ba3cc",
    "playout": "#86a343",
}
OVER = "bold red"
PIPED_WIDTH = 100


def open_console() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    return console


def plain(value: object, style: str = "") -> Text:
    return Text(printable(value), style)


def colour(stage: str) -> str:
    return COLOURS.get(stage, "#8d8a84")


def figure(ms: float | None, limit: float | None = None, style: str = "") -> Text:
    """An overrun is marked by a sign too, since colour does not survive a pipe."""
    if ms is None:
        return Text("- ", "dim")
    return Text(f"{ms:,.0f}!", OVER) if limit is not None and ms > limit else Text(f"{ms:,.0f} ", style)


def waited(line: Line, percentile: str, style: str = "") -> Text:
    ms = line.waited[percentile]
    return Text(f"{ms:,.0f}!", OVER) if line.is_over(percentile) else figure(ms, style=style)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def share(count: int, total: int) -> str:
    if not count:
        return "0%"
    return (
        f"{count / total:.0%}" if 0.01 <= count / total <= 0.99 or count == total else f"{count / total:.2%}"
    )


def table(first: str, *figures: str) -> Table:
    """A column of names, and columns of figures."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0, header_style="dim")
    made.add_column(first, no_wrap=True, max_width=28)
    for heading in figures:
        made.add_column("\n".join(f" {line} " for line in heading.split("\n")), justify="right", no_wrap=True)
    return made


def block(console: Console, full: bool = True) -> str:
    return ("#-" if console.options.ascii_only else "█░")[not full]


def longest_wait(turn: TracedTurn, budget: Mapping[str, float]) -> Text:
    """The lines that a turn overran, or else its longest stage."""
    if over := over_budget(turn.overruns(budget)):
        return plain(
            " ".join(f"{slowest_tool([turn]) if line == 'tool' and turn.tools else line}!" for line in over),
            OVER,
        )
    return plain(max(turn.stages, key=turn.stages.__getitem__, default=""), "dim")
