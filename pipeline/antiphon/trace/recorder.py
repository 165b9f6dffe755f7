"""Keeps a call on request: a stereo WAV, user left and assistant right, and a line for each decision."""

import json
import struct
from functools import partial

import numpy as np

from antiphon.audio.pcm import CALL_RATE, Samples, silence, to_pcm16
from antiphon.trace.record import Record
from antiphon.trace.store import RECORDINGS, TraceStore

BATCH = CALL_RATE // 2
LONGEST = 4 * 3600 * CALL_RATE  # well inside what a WAV header can count


class Recorder:
    """Positions are samples at 24 kHz, counted by the microphone."""

    def __init__(self, store: TraceStore, call_id: str) -> None:
        self.file = f"{RECORDINGS}/{call_id}.wav"
        self.skipped = 0  # silence that stands for the times when the microphone was off
        self._store = store
        self._path = store.folder / self.file
        self._is_torn = False
        self._written = 0
        self._user: list[Samples] = []
        self._heard = 0
        self._assistant: list[tuple[int, Samples]] = []  # (start in the file, samples), not yet written

    def heard(self, samples: Samples) -> None:
        self._user.append(samples)
        self._heard += len(samples)
        if self._heard - self._written >= BATCH:
            self._flush()

    def microphone_was_off(self, count: int) -> None:
        self.skipped += count
        for done in range(0, count, 10 * CALL_RATE):
            self.heard(silence(min(count - done, 10 * CALL_RATE)))

    def played(self, samples: Samples, at: int) -> None:
        self._assistant.append((at + self.skipped, samples))

    def dropped(self, at: int) -> None:
        end = at + self.skipped
        self._assistant = [(start, part[: end - start]) for start, part in self._assistant if start < end]

    def log(self, line: Record) -> None:
        self._store.defer(partial(self._append, line), "steps")

    def close(self) -> None:
        last = max((start + len(part) for start, part in self._assistant), default=0)
        self.microphone_was_off(max(0, last - self._heard))
        self._flush()

    def _flush(self) -> None:
        begin, end, user, assistant = self._written, self._heard, self._user, self._assistant
        self._written, self._user = end, []
        self._assistant = [(start, part) for start, part in assistant if start + len(part) > end]
        if begin < LONGEST:
            self._store.defer(partial(self._write, begin, user, assistant), "audio")

    def _write(self, begin: int, user: list[Samples], assistant: list[tuple[int, Samples]]) -> None:
        left = np.concatenate([silence(0), *user])
        right = silence(len(left))
        for start, part in assistant:
            inside = part[max(0, begin - start) :][: max(0, len(left) - max(0, start - begin))]
            right[max(0, start - begin) :][: len(inside)] = inside
        data, at = to_pcm16(np.stack([left, right], axis=1)), 4 * begin
        self._store.claim(len(data))
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch()
        # Each piece goes to its own place, so whatever was lost before it reads as silence.
        with self._path.open("r+b") as file:
            file.seek(len(_header(0)) + at)
            file.write(data)
            file.seek(0)
            file.write(_header(at + len(data)))  # so the file is whole even if the server is killed

    def _append(self, line: Record) -> None:
        text = json.dumps(line) + "\n"
        self._store.claim(len(text))
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # After a torn line the next must start afresh.
        text, self._is_torn = "\n" * self._is_torn + text, True
        with self._path.with_suffix(".steps.jsonl").open("a", encoding="ascii", newline="\n") as file:
            file.write(text)
        self._is_torn = False


def _header(size: int) -> bytes:
    """Of a 16-bit stereo WAV with `size` bytes of audio."""
    format = struct.pack("<IHHIIHH", 16, 1, 2, CALL_RATE, 4 * CALL_RATE, 4, 16)
    return b"RIFF%sWAVEfmt %sdata%s" % (struct.pack("<I", 36 + size), format, struct.pack("<I", size))
