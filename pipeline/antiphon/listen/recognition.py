"""One utterance's transcript, as pass after pass of the recogniser refines it."""

import re
from itertools import takewhile

from antiphon.scripts import KANA_AND_HAN, joined

_WORD = re.compile(rf"\s*(?:[{KANA_AND_HAN}]|[^\s{KANA_AND_HAN}]+)")


class RollingTranscript:
    def __init__(self, start: int) -> None:
        self.open_from = start  # the audio before this sample is settled, and is not transcribed again
        self.agreed = ""  # how the last two passes over the rest both began
        self._settled = ""
        self._latest = ""

    @property
    def text(self) -> str:
        return joined(self._settled, self._latest)

    @property
    def stable(self) -> str:
        """The start of `text` that is unlikely to change."""
        return joined(self._settled, self.agreed)

    def revise(self, text: str) -> None:
        # The last word of a pass may have been cut in two, so it is never agreed on.
        earlier, later = _WORD.findall(self._latest)[:-1], _WORD.findall(text)[:-1]
        same = takewhile(lambda pair: pair[0] == pair[1], zip(earlier, later, strict=False))
        self.agreed = "".join(word for word, _ in same)
        self._latest = text

    def settle(self, until: int) -> None:
        """Keep the latest pass for good, so that the last pass over a long turn is as quick as any."""
        self._settled, self._latest, self.agreed, self.open_from = self.text, "", "", until
