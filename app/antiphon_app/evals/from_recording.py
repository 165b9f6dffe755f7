"""Turns a recorded call into a scenario that expects what happened, for its author to correct."""

import json
from pathlib import Path

from antiphon.audio.pcm import CALL_RATE, Samples, to_wav
from antiphon.errors import AntiphonError
from antiphon.printable import printable
from antiphon.trace.record import Record
from antiphon_app.evals.scenario import NO_CALL
from antiphon_app.replay.recording import Recording

BEFORE_S, AFTER_S = 0.4, 0.3  # of audio kept around a turn
HEADING = (
    "# From a recorded call. Add `says` or `judge` where an answer matters, and correct what went wrong.\n"
)


def write_scenario(recording: Recording, path: Path) -> int:
    """Each spoken turn goes into a WAV file beside `path`. Returns the number of turns."""
    if path.exists():
        raise AntiphonError(f"{path} exists already; name a new file")
    turns = [
        one
        for one in recording.traces
        if _is_spoken(one) or (one["source"] == "request" and one["transcript"])
    ]
    if not turns:
        raise AntiphonError(f"{recording.journal} holds no turn of the caller's")
    microphone = recording.microphone() if any(map(_is_spoken, turns)) else None
    blocks = []
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for number, trace in enumerate(turns, 1):
            said = f"text = {_quoted(trace['transcript'] or '')}"
            if microphone is not None and _is_spoken(trace):
                file = path.with_name(f"{path.stem}-{number}.wav")
                file.write_bytes(to_wav(_cut(microphone, trace), CALL_RATE))
                said = f"recording = {_quoted(file.name)}  # {printable(trace['transcript'] or '')}"
            blocks.append(
                "\n".join(
                    ["[[turns]]", said, *_what_followed(trace, turns[number - 2] if number > 1 else None)]
                )
            )
        path.write_text(HEADING + "".join(f"\n{block}\n" for block in blocks), "utf-8", "replace")
    except OSError as error:
        raise AntiphonError(f"cannot write {path} ({error.strerror}); name another place") from None
    return len(turns)


def _is_spoken(trace: Record) -> bool:
    return (
        trace["source"] in ("voice", "commit")
        and trace["outcome"] != "empty"
        and bool(_spans(trace, "speech"))
    )


def _spans(trace: Record, name: str) -> list[Record]:
    return [span for span in trace["spans"] if span["name"] == name]


def _cut(microphone: Samples, trace: Record) -> Samples:
    zero_s = trace["recording"]["zero_ms"] / 1000
    start_s = zero_s + _spans(trace, "speech")[0]["start_ms"] / 1000 - BEFORE_S
    return microphone[max(0, round(start_s * CALL_RATE)) : round((zero_s + AFTER_S) * CALL_RATE)]


def _what_followed(trace: Record, before: Record | None) -> list[str]:
    tools = [span["notes"].get("name", NO_CALL) for span in _spans(trace, "tool")]
    lines = [f"calls = {_quoted(tools[0] if tools else NO_CALL)}"]
    if before and before["outcome"] == "interrupted":
        played_ms = sum(span["end_ms"] - span["start_ms"] for span in _spans(before, "playback"))
        lines.append(f"over_reply_s = {played_ms / 1000:.1f}")
    return [*lines, f"# It answered: {printable(trace['reply'] or '')}"]


def _quoted(text: str) -> str:
    return json.dumps(printable(text), ensure_ascii=False)
