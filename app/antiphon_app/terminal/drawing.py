"""The live view's pictures. Text is only ever appended with a style, never parsed as markup."""

from itertools import accumulate, pairwise

from rich.table import Table
from rich.text import Text

from antiphon_app.terminal.call import Call, State
from antiphon_app.terminal.transcript import Entry

BLUE, GREEN, AMBER, RED, VIOLET = "#7aa2f7", "#73daca", "#e0af68", "#f7768e", "#bb9af7"
BRIGHT, FAINT, TRACK = "#e4e8f7", "#8189ad", "#30364f"

LABELS = {"user": ("You", BLUE), "assistant": ("Antiphon", GREEN), "notice": ("Note", AMBER)}
STATE_COLOURS = {
    State.HEARING: BLUE,
    State.RECORDING: BLUE,
    State.THINKING: VIOLET,
    State.SPEAKING: GREEN,
    State.PAUSED: AMBER,
    State.MUTED: RED,
}
STAGE_COLOURS = {
    "endpoint": BLUE,
    "queue": "#a9b1d6",
    "asr": "#2ac3de",
    "llm": VIOLET,
    "chunk": RED,
    "tool": "#ff9e64",
    "tts": AMBER,
    "network": GREEN,
    "playout": "#9ece6a",
}
OTHER_STAGE = "#c8b89a"

MS_PER_CELL = 25  # one scale for all turns, so that a slow one looks slow
LONGEST_BAR = 56
METER_CELLS = 20
METER_FLOOR_DB = -66


def draw_entry(entry: Entry) -> Table:
    label, colour = LABELS[entry.kind]
    firm, rest = entry.parts
    words = Text(firm, AMBER if entry.kind == "notice" else BRIGHT)
    words.append(" " if firm and rest.startswith(" ") else "")
    words.append(rest.lstrip(), f"{FAINT} {'strike' if entry.was_cut else 'italic'}")
    if entry.was_cut:
        words.append("  interrupted", AMBER)
    grid = Table.grid(padding=(0, 2), expand=True)
    grid.add_column(width=8, justify="right")
    grid.add_column(ratio=1, overflow="fold")
    grid.add_row(Text(label, f"bold {colour}"), words)
    if entry.stages:
        grid.add_row("", _stage_bar(entry.stages))
        grid.add_row("", _stage_legend(entry.stages))
    return grid


def draw_status(call: Call) -> tuple[Text, Text]:
    """The state with the level meter, and the modes that are on."""
    state, left = call.state, Text()
    left.append(f" {state:^13} ", f"bold #16161e on {STATE_COLOURS.get(state, '#a9b1d6')}")
    lit = round(METER_CELLS * min(max(1 - call.level_db / METER_FLOOR_DB, 0), 1))
    left.append("  mic ", FAINT)
    left.append("━" * lit, RED if call.level_db > -6 else BLUE)
    left.append("━" * (METER_CELLS - lit), TRACK)
    modes = [
        (call.muted, "muted", RED),
        (call.push_to_talk, "push-to-talk", BLUE),
        (call.echo.half_duplex, "half duplex", AMBER),
        (call.echo.is_cancelling, "cancelling echo", FAINT),
    ]
    return left, Text("  ").join(Text(name, colour) for is_on, name, colour in modes if is_on)


def sides(left: Text, right: Text) -> Table:
    grid = Table.grid(expand=True, padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(no_wrap=True, justify="right", ratio=1)
    grid.add_row(left, right)
    return grid


def _stage_bar(stages: tuple[tuple[str, float], ...]) -> Text:
    total_ms = sum(ms for _, ms in stages)
    ms_per_cell = max(MS_PER_CELL, total_ms / LONGEST_BAR)
    edges = [round(ms / ms_per_cell) for ms in accumulate((ms for _, ms in stages), initial=0.0)]
    bar = Text()
    for (name, _), (start, end) in zip(stages, pairwise(edges), strict=True):
        bar.append("▄" * (end - start), STAGE_COLOURS.get(name, OTHER_STAGE))
    return bar.append(f" {total_ms:.0f} ms", f"bold {BRIGHT}")


def _stage_legend(stages: tuple[tuple[str, float], ...]) -> Text:
    return Text("  ").join(
        Text.assemble((name, STAGE_COLOURS.get(name, OTHER_STAGE)), (f" {ms:.0f}", FAINT))
        for name, ms in stages
        if ms >= 1
    )
