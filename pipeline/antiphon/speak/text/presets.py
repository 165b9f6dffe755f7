"""How large the chunks of a text should be, for each kind of use."""

import math
from typing import NamedTuple

from antiphon.speak.text.breaks import Break

MOST_CHUNK_WORDS = 60


class Size(NamedTuple):
    """How many words a piece needs before each kind of break ends it. A line's end always does."""

    clause: int
    joint: int
    most: int
    """At this many it is cut at the best break so far. If all were last resorts, at twice as many."""
    sentence: int = 1
    characters: int = 200
    """At this many it is cut too, however few words they make."""

    def words_needed(self, kind: Break) -> float:
        needed = {Break.SENTENCE: self.sentence, Break.CLAUSE: self.clause, Break.JOINT: self.joint}
        return needed.get(kind, math.inf)


class Preset(NamedTuple):
    sizes: tuple[Size, ...]
    """For the first chunk, the second and so on. The last holds from then on."""
    adapts: bool = False
    """Whether a chunk is cut shorter when the listener would otherwise run out of audio."""


ASSISTANT = Preset(
    (Size(clause=4, joint=5, most=9), Size(clause=5, joint=10, most=16), Size(clause=40, joint=40, most=40)),
    adapts=True,
)
PRESETS = {
    "assistant": ASSISTANT,
    "interpretation": Preset(
        (Size(clause=8, joint=12, most=18), Size(clause=12, joint=24, most=30)), adapts=True
    ),
    "audiobook": Preset((Size(sentence=25, clause=60, joint=60, most=60, characters=350),)),
    "subtitles": Preset((Size(clause=2, joint=30, most=30),)),
}


def chunks_of_about(words: int) -> Preset:
    """One size throughout: any good break in the last quarter will do."""
    enough = math.ceil(words * 3 / 4)
    return Preset((Size(sentence=enough, clause=enough, joint=enough, most=words, characters=380),))
