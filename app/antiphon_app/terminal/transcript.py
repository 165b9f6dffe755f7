"""The call as it is shown: who said what, what was heard of it, and how long each answer took."""

import re
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Literal

from antiphon.printable import printable

Json = dict[str, Any]

Kind = Literal["user", "assistant", "notice"]

KEPT_ENTRIES = 300
TRANSCRIPTION = "conversation.item.input_audio_transcription"


@dataclass(frozen=True)
class Entry:
    kind: Kind
    text: str = ""
    firm: int = 0  # how much of the text is stable, or for the assistant has been heard
    is_final: bool = False
    was_cut: bool = False
    stages: tuple[tuple[str, float], ...] = ()  # the milliseconds that each made the user wait

    @property
    def parts(self) -> tuple[str, str]:
        """The firm text, and the rest."""
        return self.text[: self.firm].lstrip(), self.text[self.firm :].rstrip()


class CallLog:
    """Written on the call's thread. Entries are immutable, so a view on another thread reads a copy."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self._numbers = count()

    def add(self, kind: Kind, text: str) -> None:
        self._put(str(next(self._numbers)), Entry(kind, printable(text), len(text), is_final=True))

    def apply(self, event: Json) -> None:
        key = event.get("item_id", "")
        entry = self.entries.get(key)
        match event["type"]:
            case "input_audio_buffer.speech_started" | "input_audio_buffer.committed" if entry is None:
                self._put(key, Entry("user"))
            case "antiphon.partial":
                self._put(key, Entry("user", printable(event["text"]), len(event["stable"])))
            case kind if kind in (f"{TRANSCRIPTION}.completed", f"{TRANSCRIPTION}.failed"):
                text = printable(event.get("transcript", ""))
                self._put(key, Entry("user", text, len(text), is_final=True))
            case "response.output_audio_transcript.delta":
                entry = entry or Entry("assistant")
                self._put(key, replace(entry, text=entry.text + printable(event["delta"])))
            case "antiphon.heard" if entry and not entry.is_final:
                self._put(key, _heard(entry, event["text"]))
            case "antiphon.flush" if entry:
                self._put(key, replace(entry, was_cut=True))
            case "response.output_audio_transcript.done" if entry:
                self._put(key, replace(_heard(entry, event["transcript"]), is_final=True))
            case "input_audio_buffer.cleared":
                self._drop_unfinished_speech()
            case "antiphon.trace" if event["trace"].get("outcome") == "empty":
                self._drop_unfinished_speech()
            case "antiphon.trace" if stages := event["trace"]["stages"]:
                self._add_timing(tuple((printable(name), max(float(ms), 0)) for name, ms in stages.items()))

    def _drop_unfinished_speech(self) -> None:
        for key, entry in list(self.entries.items()):
            if entry.kind == "user" and not entry.is_final:
                del self.entries[key]

    def _add_timing(self, stages: tuple[tuple[str, float], ...]) -> None:
        """A trace follows the end of its reply, by which time an interruption has an entry of its own."""
        replies = [key for key, entry in self.entries.items() if entry.kind == "assistant"]
        if replies:
            self._put(replies[-1], replace(self.entries[replies[-1]], stages=stages))

    def _put(self, key: str, entry: Entry) -> None:
        self.entries[key] = entry
        if len(self.entries) > KEPT_ENTRIES:
            del self.entries[next(iter(self.entries))]


def _heard(entry: Entry, heard: str) -> Entry:
    """The server trims what was heard, so it is found again by its letters."""
    letters = len("".join(printable(heard).split()))
    ends = [0, *(match.end() for match in re.finditer(r"\S", entry.text))]
    return replace(entry, firm=ends[min(letters, len(ends) - 1)])
