"""Calls in the terminal: the list of the worst, and one on a time axis."""

from collections.abc import Iterator, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from antiphon_app.report.call_timeline import CallTimeline, describe_line
from antiphon_app.report.calls import TracedCall
from antiphon_app.report.style import OVER, block, colour, counted, figure, plain, table

LANE_COLOURS = {
    "caller": colour("asr"),
    "assistant": colour("tts"),
    "tools": colour("tool"),
    "trouble": "red",
}
SIGNS = {"typed": "t", "dead_air": ".", "history": "h", "cut_in": "!", "interrupted": "/", "failed": "x"}
KEY = "t typed   / interrupted   ! cut-in   . dead air   x failed   h history dropped"
LONGEST_COLUMN_MS = 1000  # a longer call goes on in more rows
MOST_ROWS = 20


def call_list(calls: Sequence[TracedCall], most: int) -> Iterator[RenderableType]:
    made = table("worst calls (see --call)", "turns", "longest\nwait", "cut-\nins", "dead\nair", "failed")
    made.add_column(" line, and ending")
    for call in calls[:most]:
        troubles = (figure(n, 0) if n else "" for n in (call.cut_ins, call.dead_air_ms, call.failures))
        about = [describe_line(call.transport, call.end), call.end.reason if call.end else ""]
        made.add_row(
            plain(call.call_id),
            figure(call.turns),
            figure(call.longest_wait_ms),
            *troubles,
            plain(f" {'; '.join(filter(None, about))}"),
        )
    yield made
    if len(calls) > most:
        yield Text(f"{counted(len(calls) - most, 'better call')} left out. --json has them all.", "dim")


def call_view(call: CallTimeline, console: Console) -> Iterator[RenderableType]:
    facts = [f"{counted(len(call.exchanges), 'turn')} in {_clock(call.length_ms)}", call.line]
    facts.append(f"ended because {call.ending}" if call.ending else "its end is not recorded")
    yield plain(f"{call.call_id}: {'; '.join(filter(None, facts))}", "bold")
    yield from ("", _lanes(call, console), Text(KEY, "dim"), "", _exchanges(call))


def _lanes(call: CallTimeline, console: Console) -> Table:
    width = max(console.width - 12, 20)
    rows = min(int(call.length_ms / (width * LONGEST_COLUMN_MS)) + 1, MOST_ROWS)
    columns = rows * width
    cells = {lane: [" "] * columns for lane in LANE_COLOURS if any(mark.lane == lane for mark in call.marks)}
    for mark in sorted(call.marks, key=lambda mark: mark.start_ms - mark.end_ms):  # the short over the long
        first, last = (
            min(max(int(ms / call.length_ms * columns), 0), columns - 1)
            for ms in (mark.start_ms, mark.end_ms)
        )
        sign = SIGNS.get(mark.kind) or block(console, mark.kind in ("speech", "playback", "tool"))
        cells[mark.lane][first : last + 1] = sign * (last + 1 - first)
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(no_wrap=True)
    for start in range(0, columns, width):
        ticks = (
            _clock(at / columns * call.length_ms).ljust(10) for at in range(start, start + width - 7, 10)
        )
        grid.add_row("", Text("".join(ticks).rstrip(), "dim"))
        for lane, signs in cells.items():
            grid.add_row(lane, Text("".join(signs[start : start + width]), LANE_COLOURS[lane]))
    return grid


def _exchanges(call: CallTimeline) -> Table:
    made = table("turn", "at", "silence\nneeded", "first\naudio")
    made.add_column("")
    for each in call.exchanges:
        words = [plain(each.transcript, "italic")] if each.transcript else []
        words += [plain(f"> {each.reply}")] if each.reply else []
        words += [plain(f"({note})", OVER if note.startswith("failed") else "dim") for note in each.notes]
        made.add_row(
            str(each.turn),
            f"{_clock(each.zero_ms)} ",
            figure(each.silence_ms),
            figure(each.first_audio_ms),
            Text("\n").join(words),
        )
    return made


def _clock(ms: float) -> str:
    return "{}:{:02}".format(*divmod(int(max(ms, 0) / 1000), 60))
