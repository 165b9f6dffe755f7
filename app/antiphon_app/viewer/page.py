"""Writes the viewer as one file, with its turns and recordings inside."""

import base64
import heapq
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from antiphon.trace.record import Record
from antiphon_app.output_files import replacing
from antiphon_app.viewer.advice import sentence
from antiphon_app.viewer.document import document
from antiphon_app.viewer.feed import MOST_TURNS, time_of
from antiphon_app.viewer.recordings import find_recording

MOST_RECORDING_MB = 50  # about nine minutes


class Kept(NamedTuple):
    """Encoded, a record takes a fifth of the memory."""

    time: str
    number: int
    encoded: bytes
    recording: str


def write_page(records: Iterable[Record], target: Path, folder: Path, budget: Mapping[str, float]) -> None:
    """Holds the newest `MOST_TURNS`. Recordings are looked for in `folder`."""
    kept = heapq.nlargest(MOST_TURNS + 1, (_keep(record, number) for number, record in enumerate(records)))
    data = {
        "budget": dict(budget),
        "advice": sentence((msgspec.json.decode(turn.encoded) for turn in reversed(kept)), budget),
        "most_turns": MOST_TURNS,
        "most_recording_mb": MOST_RECORDING_MB,
        "records": [msgspec.Raw(turn.encoded) for turn in kept],  # one too many, if there are more
        "recordings": _recordings(folder.expanduser(), (turn.recording for turn in kept)),
    }
    page = document(live=False)
    with replacing(target, "--html") as file:
        file.write(f'{page.opening}<script id="data" type="application/json">'.encode())
        file.write(msgspec.json.encode(data).replace(b"<", rb"\u003c"))  # so no text can end the element
        file.write(f"</script>{page.closing}".encode())


def _keep(record: Record, number: int) -> Kept:
    recording = record.get("recording")
    name = str(recording.get("file")) if isinstance(recording, dict) else ""
    return Kept(time_of(record), number, msgspec.json.encode(record), name)


def _recordings(folder: Path, newest_first: Iterable[str]) -> dict[str, str]:
    embedded, room = {}, MOST_RECORDING_MB * 10**6
    for name in dict.fromkeys(newest_first):
        with suppress(OSError):
            if (path := find_recording(folder, name)) and (size := path.stat().st_size) <= room:
                embedded[name] = base64.b64encode(path.read_bytes()).decode()
                room -= size
    return embedded
