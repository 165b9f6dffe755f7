"""Writes the viewer as one file, with its turns and their stretches of any recordings inside."""

import base64
import gzip
import heapq
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from antiphon.trace.record import Record
from antiphon_app.output_files import replacing
from antiphon_app.report.calls import read_ends
from antiphon_app.report.turns import as_turn
from antiphon_app.viewer.advice import sentence
from antiphon_app.viewer.document import document
from antiphon_app.viewer.feed import MOST_TURNS, time_of
from antiphon_app.viewer.recordings import clip_of
from antiphon_app.viewer.tables import call_detail, end_row, turn_row

MOST_RECORDING_MB = 50  # about nine minutes


class Kept(NamedTuple):
    """Encoded, a record takes a fifth of the memory."""

    time: str
    number: int
    encoded: bytes


def write_page(records: Iterable[Record], target: Path, folder: Path, budget: Mapping[str, float]) -> None:
    with replacing(target, "--html") as file:
        file.writelines(page_pieces(records, folder.expanduser(), budget))


def page_pieces(records: Iterable[Record], folder: Path, budget: Mapping[str, float]) -> Iterator[bytes]:
    """Holds the newest `MOST_TURNS`. Recordings and the ends of calls are looked for in `folder`."""
    numbered = (Kept(time_of(record), n, msgspec.json.encode(record)) for n, record in enumerate(records))
    kept = heapq.nlargest(MOST_TURNS + 1, numbered)  # one too many, if there are more
    turns = [as_turn(msgspec.json.decode(one.encoded)) for one in kept[:MOST_TURNS]]
    calls: dict[str, list[bytes]] = {}
    for turn, one in zip(turns, kept, strict=False):
        calls.setdefault(turn.call_id, []).append(one.encoded)
    ends, page = read_ends(folder, calls), document(live=False)
    data = {
        "budget": dict(budget),
        "advice": sentence(turns, budget),
        "most_turns": MOST_TURNS,
        "has_more": len(kept) > MOST_TURNS,
        "most_recording_mb": MOST_RECORDING_MB,
        "rows": [turn_row(turn, budget) for turn in turns],
        "ends": list(map(end_row, ends.values())),
        "calls": list(calls),
    }
    yield page.opening.encode() + _element("data", data)
    room = MOST_RECORDING_MB * 10**6
    for place, (call_id, encoded) in enumerate(calls.items()):  # each is unpacked only when it is opened
        detail = call_detail(list(map(msgspec.json.decode, encoded)), ends.get(call_id), budget)
        for shown in detail["turns"]:
            if clip := clip_of(as_turn(shown["record"]), folder, room):
                shown["clip"] = {"wav": base64.b64encode(clip.wav).decode(), "zero_ms": clip.zero_ms}
                room -= len(clip.wav)
        packed = base64.b64encode(gzip.compress(msgspec.json.encode(detail), 3, mtime=0))
        yield _element(f"call-{place}", packed.decode())
    yield page.closing.encode()


def _element(name: str, data: object) -> bytes:
    text = msgspec.json.encode(data).replace(b"<", rb"\u003c")  # so no text can end the element
    return b'<script id="%s" type="application/json">%s</script>' % (name.encode(), text)
