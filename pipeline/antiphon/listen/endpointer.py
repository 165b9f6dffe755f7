"""Decides how long a pause must last before the turn is taken to be over."""

from dataclasses import dataclass

from antiphon.dialog.words import Words
from antiphon.settings import TurnSettings


@dataclass(frozen=True)
class Wait:
    seconds: float
    why: str


@dataclass(frozen=True)
class Endpointer:
    settings: TurnSettings
    words: Words

    def wait(self, text: str | None, score: float | None) -> Wait:
        if text is None:
            return Wait(self.settings.max_wait_ms / 1000, "no transcript")
        return Wait(0.5, "silence")
