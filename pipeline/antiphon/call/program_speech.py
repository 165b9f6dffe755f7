"""What the user's program has asked to have said, and its hold on the caller's events meanwhile."""

import asyncio
from dataclasses import dataclass, field

from antiphon import events
from antiphon.dialog.machines import Outcome

# A stock client stops playing when it learns that the caller has spoken, so these wait for protected speech.
_OF_THE_CALLER = (
    events.SpeechStarted,
    events.SpeechStopped,
    events.TurnCommitted,
    events.PartialTranscript,
    events.FinalTranscript,
)


@dataclass
class ProgramSpeech:
    texts: dict[int, str] = field(default_factory=dict)  # by line, until each has ended
    _endings: dict[int, asyncio.Future[bool]] = field(default_factory=dict)
    _withheld: list[events.Event] = field(default_factory=list)
    _count: int = 0

    def add(self, text: str) -> tuple[int, asyncio.Future[bool]]:
        """The line's number, and whether it will have been heard to its end."""
        self._count += 1
        self.texts[self._count] = text
        ending = self._endings[self._count] = asyncio.get_running_loop().create_future()
        return self._count, ending

    def end(self, line: int, outcome: Outcome) -> None:
        del self.texts[line]
        if not (ending := self._endings.pop(line)).done():
            ending.set_result(outcome is Outcome.COMPLETED)

    def end_all(self) -> None:
        for line in list(self.texts):
            self.end(line, Outcome.HUNG_UP)

    def withholds(self, event: events.Event, is_protected: bool) -> bool:
        """If so, the event is kept for `release`."""
        if waits := isinstance(event, _OF_THE_CALLER) and (is_protected or bool(self._withheld)):
            self._withheld.append(event)
        return waits

    def release(self) -> list[events.Event]:
        released, self._withheld = self._withheld, []
        return released
