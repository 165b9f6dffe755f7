"""A piece of a reply in its two forms, and the map from one back to the other."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

# Scripts that put no spaces between words.
HAN_AND_KANA = r"\u3041-\u30fa\u30fc\u3400-\u9fff"
THAI_TO_KHMER = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
UNSPACED = HAN_AND_KANA + THAI_TO_KHMER

_MARKS = rf"[^\w\s{UNSPACED}]*"
_WORD = re.compile(rf"(?:[{UNSPACED}]|[^\s{UNSPACED}]+?(?={_MARKS}(?:[\s{UNSPACED}]|\Z)))(?P<marks>{_MARKS})")


class Edit(NamedTuple):
    """`written[start:end]` is said as `said`."""

    start: int
    end: int
    said: str


@dataclass(frozen=True)
class Chunk:
    written: str
    """As the model wrote it, less markup, with the space or line break that precedes it."""
    spoken: str
    """What the voice is sent: stripped, and never without a word."""
    edits: tuple[Edit, ...] = field(default=(), repr=False, compare=False)
    """What turns `written` into `spoken`, in order, apart from the stripping."""
    follows: str = field(default="", repr=False, compare=False)
    """The end of the text before it, which may show how a number is to be read."""

    def written_before(self, spoken_offset: int) -> str:
        """The whole written words that have been fully said once `spoken[:spoken_offset]` has."""
        if spoken_offset >= len(self.spoken):
            return self.written
        said = 0
        for word in _WORD.finditer(self.written):
            # Trailing punctuation makes no sound, unless an edit gives it one ("50%").
            sounded = [
                edit.end for edit in self.edits if word.start() <= edit.start < word.end() and edit.said
            ]
            end = self._spoken_offset(max([word.start("marks"), *sounded]))
            if spoken_offset < max(end, 1):
                break
            said = word.end()
        return self.written[:said]

    def _spoken_offset(self, written_offset: int) -> int:
        """An offset inside an edit maps to the edit's end: half of "$5 million" is not "$5"."""
        begun = [edit for edit in self.edits if edit.start < written_offset]
        end = max(written_offset, begun[-1].end) if begun else written_offset
        return len(apply_edits(self.written[:end], begun))


def apply_edits(written: str, edits: list[Edit]) -> str:
    pieces, position = [], 0
    for edit in edits:
        pieces += [written[position : edit.start], edit.said]
        position = edit.end
    return "".join([*pieces, written[position:]]).strip()
