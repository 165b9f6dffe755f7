import pytest

from antiphon.speak.text import Chunker


@pytest.mark.parametrize(
    ("reply", "written"),
    [
        ("# Plan\n\n- **Bold** move\n* *sighs* 3 * 4 is 12", "Plan\nBold move\n3 * 4 is 12"),
        ("1. Open it\r\n2) Close it\r\n  - [x] done", "Open it\nClose it\ndone"),
        ("I *never* said _that_, `really` ~~no~~.", "I never said that, really no."),
        ("Well *clears throat* yes (laughs) and [pause] no.", "Well yes and no."),
        ("| Name | Age |\n|---|:-:|\n| **Ann** | 3 |\n", "Name, Age\nAnn, 3"),
        ("Run:\n```python\nprint(x)\n```\n---\n> Done", "Run:\nprint(x)\nDone"),
        ('<p>One <a href="x">two</a></p><!-- no -->three<br/>A &amp; B<|im_end|>', "One two\nthree\nA & B"),
        ("See [the **guide**](https://example.com/a_(b)) or ![a map](m.png).", "See the guide or a map."),
        ("Great 😀! Hi 👨‍👩‍👧 there👍🏽friend ❤️", "Great! Hi there friend"),
        ("<think>Is it 3? <b>No</b>.</think>\n\nFour.", "Four."),
        ("Yes. <think>never closed", "Yes."),
    ],
)
def test_markup_is_silent(chunks_of, reply, written):
    assert "".join(chunk.written for chunk in chunks_of(reply)) == written


@pytest.mark.parametrize(
    "reply",
    [
        "3 * 4 and 3*4 and 2**8 and 2 ** 8",
        "Set max_new_tokens if a < b or a<b and c>d.",
        "42. That is the answer.",
        "-5 is cold, and #1 is C# | F#.",
        "Press <Enter> at AT&T (waves and particles) for a[0].",
        "می‌خواهم بروم",
    ],
)
def test_what_only_looks_like_markup_survives(chunks_of, reply):
    assert "".join(chunk.written for chunk in chunks_of(reply)) == reply


def test_headings_and_list_items_end_a_chunk(chunks_of):
    assert [chunk.spoken for chunk in chunks_of("## Fruit\n- Apples\n- Pears")] == [
        "Fruit",
        "Apples",
        "Pears",
    ]


@pytest.mark.parametrize("marker", ["*", "**", "_", "`", "[", "(", "<", "<b ", "```\n", "*sighs "])
def test_an_unclosed_marker_does_not_hold_speech_back(marker):
    assert Chunker().push(marker + "this goes on for quite a while, and it is never closed at all")


def test_thinking_is_true_only_inside_the_block():
    chunker = Chunker()
    seen = [(chunker.push(token), chunker.thinking) for token in ["<th", "ink>", "Hm! So", "</thi", "nk>"]]
    assert seen == [([], False), ([], True), ([], True), ([], True), ([], False)]
