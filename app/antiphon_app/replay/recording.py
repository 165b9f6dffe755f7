"""Finds and reads what `traces.record` kept of a call."""

import json
import wave
from dataclasses import dataclass, field
from pathlib import Path

import structlog

from antiphon.audio.pcm import CALL_RATE, Samples, from_pcm16
from antiphon.dialog.facts import Fact
from antiphon.dialog.journal import VERSION, decode_fact
from antiphon.errors import AntiphonError, AudioError
from antiphon.text_files import read_text
from antiphon.trace.record import Record
from antiphon.trace.store import RECORDINGS

SUFFIX = ".steps.jsonl"

log = structlog.get_logger()


@dataclass(frozen=True)
class RecordedStep:
    at_ms: int
    fact: Fact
    effects: list[Record]


@dataclass
class Recording:
    journal: Path
    rules: int = 1  # of turn-taking, when it was made
    steps: list[RecordedStep] = field(default_factory=list)
    traces: list[Record] = field(default_factory=list)

    def microphone(self) -> Samples:
        path = self.journal.with_name(self.journal.name.removesuffix(SUFFIX) + ".wav")
        try:
            with wave.open(str(path)) as file:
                if file.getparams()[:3] != (2, 2, CALL_RATE):
                    raise wave.Error
                data = file.readframes(file.getnframes())
        except (OSError, EOFError, wave.Error):
            raise AudioError(
                f"{path} is missing or was changed; it should be 16-bit stereo, 24 kHz"
            ) from None
        return from_pcm16(data[: len(data) // 4 * 4])[::2]


def find_journal(name: Path | None, traces: Path) -> Path:
    """`name` is either of a call's files or its id; a folder, or nothing, means the newest call there."""
    name = name or traces
    if name.is_dir() or name == traces:
        found = [*name.glob(f"*{SUFFIX}"), *name.glob(f"{RECORDINGS}/*{SUFFIX}")]
    else:
        file = name.name.removesuffix(".wav").removesuffix(SUFFIX) + SUFFIX
        found = [path for path in (name.with_name(file), traces / RECORDINGS / file) if path.is_file()][:1]
    if not found:
        raise AntiphonError(f"no recorded call at {name}; record one with --set traces.record=true")
    return max(found, key=lambda path: path.stat().st_mtime)


def read_recording(journal: Path) -> Recording:
    try:
        lines = read_text(journal).split("\n")
    except OSError as error:
        raise AntiphonError(f"cannot read {journal} ({error.strerror})") from None
    recording = Recording(journal)
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                _take(json.loads(line), recording)
        except (ValueError, KeyError, TypeError):
            log.warning(f"{journal}:{number} is damaged and was skipped, so later decisions may differ")
    if not recording.steps:
        raise AntiphonError(f"{journal} holds no decisions; name a file that traces.record wrote")
    return recording


def _take(line: Record, recording: Recording) -> None:
    if "version" in line:
        if line["version"] > VERSION:
            raise AntiphonError(f"{recording.journal} has format version {line['version']}; upgrade Antiphon")
        recording.rules = int(line.get("rules", 1))
    elif "trace" in line:
        recording.traces.append(dict(line["trace"]))
    else:
        recording.steps.append(
            RecordedStep(int(line["at_ms"]), decode_fact(line["fact"]), list(map(dict, line["effects"])))
        )
