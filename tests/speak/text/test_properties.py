import random
import re
from itertools import combinations, pairwise

import pytest

from antiphon.speak.text import Chunker

PROSE = "the and to cat Dr. Rao e.g. $12.75 1,000 March 3, 5% U.S. It go, so. why? 3:30 pm 好。 — 1984 x.com"
DEBRIS = [
    *'*_`~#|[]()<>&;:!?.,"\\-+$/ \n\r\t😀\u200d\ufe0f٣²İ',
    "**",
    "```",
    "1. ",
    "</b>",
    "](",
    "www.",
    "<br>",
]


def split(text, cuts):
    return [text[start:end] for start, end in pairwise([0, *sorted(cuts), len(text)])]


def messy_reply(rng):
    return "".join(rng.choices([*PROSE.split(), *DEBRIS, *" " * 20], k=rng.randrange(80)))


@pytest.mark.parametrize(
    "reply",
    [
        "Dr. Rao paid $12.75 in 2019. It was fine.",
        "# Sum\n- **It** is *sighs* 3 * 4.",
        "<think>No.</think>Well... OK! 😀\n\n",
    ],
)
def test_every_split_into_three_tokens_gives_the_same_chunks(chunks_of, reply):
    expected = chunks_of(reply)
    assert expected
    for cuts in combinations(range(len(reply)), 2):
        assert chunks_of(split(reply, cuts)) == expected


def test_messy_text_gives_the_same_sound_chunks_however_it_is_split(chunks_of):
    rng = random.Random(1)
    for _ in range(300):
        reply = messy_reply(rng)
        chunks = chunks_of([reply])
        assert chunks_of(split(reply, rng.choices(range(len(reply) + 1), k=20))) == chunks
        for chunk in chunks:
            assert chunk.spoken == chunk.spoken.strip()
            assert re.search(r"[^\W_]", chunk.spoken)
            heard = [chunk.written_before(offset) for offset in range(0, len(chunk.spoken), 7)]
            assert heard[0] == ""
            assert all(later.startswith(earlier) for earlier, later in pairwise([*heard, chunk.written]))


def test_prose_comes_back_whole_whenever_the_model_stalls():
    rng = random.Random(2)
    for _ in range(300):
        reply = " ".join([*rng.choices(PROSE.split(), k=rng.randrange(60)), "end"])
        chunker, chunks = Chunker(), []
        for token in split(reply, rng.choices(range(len(reply)), k=30)):
            chunks += chunker.push(token) + (chunker.flush() if rng.random() < 0.1 else [])
        assert "".join(chunk.written for chunk in chunks + chunker.finish()) == reply


@pytest.mark.parametrize("unit", [*"a1.*_`#|[(<&-> 😀", "[a](", "<a b=", "| ", "<!--", "a.", "1,"])
def test_no_run_of_text_stops_what_follows_from_being_released(unit):
    chunks = Chunker().push(unit * 1500 + " " + "and then some more words. " * 30)
    assert chunks[-1].spoken == "and then some more words."
    assert max(len(chunk.written) for chunk in chunks) <= 401
