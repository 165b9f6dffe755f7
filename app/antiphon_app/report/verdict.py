"""What one turn's wait is blamed on, in a sentence that the command and the viewer both show."""

from collections.abc import Mapping
from typing import NamedTuple

from antiphon.trace.budget import over_budget, spent_by_line
from antiphon_app.report.causes import slowest_tool
from antiphon_app.report.turns import TracedTurn

ACTIVITIES = {
    "endpoint": "waiting for the end of the turn",
    "queue": "waiting for a free core",
    "asr": "transcribing",
    "first_text": "waiting for the LLM's first speakable text",
    "tts": "synthesising the first audio",
    "network": "on the network",
    "playout": "in leading silence and the client's buffer",
}


class Verdict(NamedTuple):
    sentence: str
    line: str | None = None  # of the budget
    blame: str = ""  # the part of the sentence that is about that line


def verdict(turn: TracedTurn, budget: Mapping[str, float]) -> Verdict:
    """Names the worst overrun or, without one, the largest share of the wait."""
    if turn.first_audio_ms is None:
        sounds = {"apology": "Only the apology was heard.", "filler": "Only a filler was heard."}
        names = {span.name for span in turn.spans}
        return Verdict(next((said for name, said in sounds.items() if name in names), "Nothing was heard."))
    about = "About " if turn.first_audio_source == "estimated" else ""
    total = f"{about}{turn.first_audio_ms:,.0f} ms to first audio"
    spent, overruns = spent_by_line(turn.stages), turn.overruns(budget)
    over = over_budget(overruns)
    line = max(over, key=overruns.__getitem__) if over else max(spent, key=spent.__getitem__, default=None)
    if line is None:
        return Verdict(f"{total}.")
    activity = (
        f"waiting for the tool {slowest_tool([turn])}"
        if line == "tool"
        else ACTIVITIES.get(line, f"in {line}")
    )
    blame = f"{spent[line]:,.0f} ms {activity}"
    judged = f"{max(overruns[line], 1):,.0f} ms over budget" if over else "within budget"
    silence = f" Then {turn.dead_air_ms:,.0f} ms of dead air." if turn.dead_air_ms else ""
    return Verdict(f"{total}, with {blame}: {judged}.{silence}", line, blame)
