"""Turns a call's traces into a scenario that expects what happened, for its author to correct."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from antiphon.audio.pcm import CALL_RATE, Samples, to_wav
from antiphon.errors import AntiphonError
from antiphon.printable import printable
from antiphon_app.evals.scenario import NO_CALL
from antiphon_app.report.turns import TracedTurn

BEFORE_S, AFTER_S = 0.4, 0.3  # of audio kept around a turn
HEADING = "# From a real call. Add `says` or `judge` where an answer matters, and correct what went wrong.\n"


def write_scenario(turns: Sequence[TracedTurn], microphone: Callable[[], Samples] | None, path: Path) -> int:
    """Returns how many turns it has. With a `microphone`, spoken ones go into WAV files beside `path`."""
    if path.exists():
        raise AntiphonError(f"{path} exists already; name a new file")
    recorded = [
        turn for turn in turns if microphone and turn.recording and _speech_began_ms(turn) is not None
    ]
    files = {turn.turn: path.with_name(f"{path.stem}-{place}.wav") for place, turn in enumerate(recorded, 1)}
    text, audio = scenario_text(turns, files), microphone() if microphone and recorded else None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for turn in recorded:
            assert audio is not None
            files[turn.turn].write_bytes(to_wav(_cut(audio, turn), CALL_RATE))
        path.write_text(text, "utf-8", "replace")
    except OSError as error:
        raise AntiphonError(f"cannot write {path} ({error.strerror}); name another place") from None
    return text.count("\n[[turns]]\n")


def scenario_text(turns: Sequence[TracedTurn], files: Mapping[int, Path]) -> str:
    """A spoken turn that has no file is left to the configured voice."""
    said = [turn for turn in turns if turn.was_waited_for and (turn.turn in files or turn.transcript)]
    if not said:
        raise AntiphonError(
            "these traces hold no words of the caller's; a scenario needs traces.text or traces.record"
        )
    blocks = []
    for turn, before in zip(said, [None, *said], strict=False):
        words = _quoted(turn.transcript or "")
        if turn.turn in files:
            lines = [f"recording = {_quoted(files[turn.turn].name)}  # {words}"]
        else:
            lines = [f"{'text' if turn.source == 'request' else 'speak'} = {words}"]
        lines.append(f"calls = {_quoted(next(iter(turn.tools), NO_CALL))}")
        if before and before.outcome == "interrupted":
            played_ms = sum(span.last_ms - span.start_ms for span in before.spans if span.name == "playback")
            lines.append(f"over_reply_s = {played_ms / 1000:.1f}")
        blocks.append("\n".join(["[[turns]]", *lines, f"# It answered: {printable(turn.reply or '')}"]))
    return HEADING + "".join(f"\n{block}\n" for block in blocks)


def _speech_began_ms(turn: TracedTurn) -> float | None:
    starts = (span.start_ms for span in turn.spans if span.name == "speech")
    return None if turn.outcome == "empty" else next(starts, None)


def _cut(microphone: Samples, turn: TracedTurn) -> Samples:
    assert turn.recording
    zero_s = turn.recording.zero_ms / 1000
    start_s = zero_s + (_speech_began_ms(turn) or 0) / 1000 - BEFORE_S
    return microphone[max(0, round(start_s * CALL_RATE)) : round((zero_s + AFTER_S) * CALL_RATE)]


def _quoted(text: str) -> str:
    return json.dumps(printable(text), ensure_ascii=False)
