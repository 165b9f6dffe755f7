import pytest

from antiphon.speak.text import Chunker


def written(chunks):
    return [chunk.written for chunk in chunks]


@pytest.mark.parametrize(
    "cut",
    [
        "Dr. Rao paid $12.75 in 2019.| It was fine.",
        "Hi.|\nMr. J. K. Lee left the U.S.| It was cold, e.g. Ohio.| No. 5 said no.| Fine.",
        "Yes, of course, my friend,| it is.",
        'He said "Are you sure?"| Then he left.',
        "We can move your booking| to another day.",
        "Tell me what it is for.",
        "The big brown fox jumps right past those dogs| every day.",
        "The big old brown fox jumps right past| the dogs today.",
        "The next one is March 3rd, 2024,| I think.",
        "The whole thing costs 1,200 to 1,500 dollars.",
        "1, 2, 3, 4,| 5, 6, 7, 8, 9,| 10, 11.",
        "Steps: 1. Open it.| 2. Close it.",
        "Try example.com/a?b=1 now.",
        "今天天气真的很好，|我们去公园吧。|他说：“好！”|走吧",
    ],
)
def test_text_is_cut_where_a_speaker_would_pause(chunks_of, cut):
    assert written(chunks_of(cut.replace("|", ""))) == cut.split("|")


@pytest.mark.parametrize(
    ("held", "trigger"),
    [
        ("Open the staff portal first", ","),
        ("Really", "?"),
        ("**Yes", "!"),
        ("好的", "。"),
        ("It is fine.", " "),
        ("The total comes to 12,", " s"),
        ("We can move your booking to", " a"),
    ],
)
def test_the_first_chunk_leaves_as_soon_as_it_is_safe(held, trigger):
    chunker = Chunker()
    assert chunker.push(held) == []
    assert len(chunker.push(trigger)) == 1


def test_chunks_grow_to_whole_sentences(chunks_of):
    sentence = " When the page has loaded, pick the account tab, and then press save."
    assert written(chunks_of(sentence * 3))[:2] == [
        "When the page has loaded,",
        " pick the account tab, and then press save.",
    ]
    assert written(chunks_of(sentence * 3))[2:] == [sentence] * 2


@pytest.mark.parametrize("unit", ["word ", "some more words, ", "7 ", "the ", "字", "กา"])
def test_an_endless_sentence_is_capped(chunks_of, unit):
    chunks = chunks_of(unit * 600)
    assert max(len(chunk.written) for chunk in chunks) <= 220
    assert "".join(written(chunks)) == (unit * 600).strip()


@pytest.mark.parametrize(
    "whole", ["$5 million", "March 3, 2024", "4th of July", "5 to 10 km", "Bank in Rao", "Yahoo! Mail"]
)
def test_a_cut_never_splits_an_amount_date_or_pronunciation(chunks_of, whole):
    table = {"bank in rao": "bank", "yahoo! mail": "mail"}
    for lead in range(70):
        chunks = chunks_of("word " * lead + whole + " word" * 12, pronunciations=table)
        assert any(whole in chunk.written for chunk in chunks), lead


@pytest.mark.parametrize(
    ("reply", "spoken"),
    [
        ("Well... OK! 😀\n\n\n", ["Well... OK!"]),
        ("What?! No.", ["What?", "No."]),
        ("42", ["42"]),
        ("42.", ["42."]),
        ("1. ", ["1."]),
        ("... 😀 **\n---\n", []),
        ("", []),
    ],
)
def test_no_chunk_is_wordless_and_no_word_is_left_behind(chunks_of, reply, spoken):
    assert [chunk.spoken for chunk in chunks_of(reply)] == spoken


@pytest.mark.parametrize(
    ("before", "flushed", "after", "rest"),
    [
        ("It is prob", ["It is"], "ably so.", [" probably so."]),
        ("It is ", ["It is"], "so.", [" so."]),
        ("It is so.", ["It is so."], " Yes", [" Yes"]),
        ("It is $12.", ["It is"], "75", [" $12.75"]),
        ("Hel", [], "lo", ["Hello"]),
        ("So *very much m", ["So very much"], "ore*", [" more"]),
        ("Well <thi", ["Well"], "nk>hm</think> yes", [" yes"]),
        ("<think>let me see ", [], "</think>Yes", ["Yes"]),
    ],
)
def test_a_flush_gives_up_whole_words_and_the_reply_goes_on(before, flushed, after, rest):
    chunker = Chunker()
    assert written(chunker.push(before) + chunker.flush()) == flushed
    assert chunker.flush() == []
    assert written(chunker.push(after) + chunker.finish()) == rest
