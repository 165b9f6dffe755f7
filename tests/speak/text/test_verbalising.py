import pytest

from antiphon.speak.text import Chunk


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("$12.75, $1, £0.50", "12 dollars and 75 cents, 1 dollar, 50 pence"),
        ("€1,200.00 or $1.5B", "1,200 euros or 1.5 billion dollars"),
        ("$5-$10, $20/month, -$5", "5 to 10 dollars, 20 dollars per month, minus 5 dollars"),
        ("10-20% at -5°C", "10 to 20 percent at minus 5 degrees Celsius"),
        ("1 km at 60 km/h", "1 kilometer at 60 kilometers per hour"),
        ("2024-01-15 or 25/12/1999", "January 15th, 2024 or December 25th, 19 99"),
        ("01/02/2024", "1, 2, 2024"),
        ("Sept. 2-4 or 3 May 1905", "September 2nd to 4th or the 3rd of May 19 oh 5"),
        ("3:05 p.m. or 9:00 or 5 p.m.", "3 oh 5 PM or 9 o'clock or 5 PM."),
        ("2-4pm, 9am-5pm", "2 to 4 PM, 9 AM to 5 PM"),
        ("in 1776, the 1990s, 1939–1945", "in 17 76, the 19 nineties, 19 39 to 19 45"),
        ("in 1250 homes", "in 1250 homes"),
        ("(555) 010-4567", "5 5 5, 0 1 0, 4 5 6 7"),
        ("+44 20 7946 0958", "plus 4 4, 2 0, 7 9 4 6, 0 9 5 8"),
        ("Call 911, not 500-1000 people", "Call 9 1 1, not 500 to 1000 people"),
        ("See https://www.example.com/a?b=1.", "See example dot com."),
        ("jo.ann@example.org", "jo dot ann at example dot org"),
        ("Dr. J. Rao, 12 Elm Dr. in St. Louis", "Doctor J Rao, 12 Elm Drive in Saint Louis"),
        ("Fruit, e.g. figs, etc.", "Fruit, for example figs, et cetera."),
        ("3 * 4 = 12, 3*4, a < b", "3 times 4 equals 12, 3 times 4, a less than b"),
        ("snake_case", "snake case"),
    ],
)
def test_english_is_made_speakable(chunks_of, written, spoken):
    chunks = chunks_of(written)
    assert " ".join(chunk.spoken for chunk in chunks) == spoken
    assert "".join(chunk.written for chunk in chunks) == written


def test_other_languages_lose_only_their_markup(chunks_of):
    (chunk,) = chunks_of("Am 3. Mai: **12,75 €**.", language="de-DE")
    assert chunk.spoken == "Am 3. Mai: 12,75 €."


def test_pronunciations_replace_whole_words_in_speech_only(chunks_of):
    table = {"rao": "Rau", "Rao  Labs": r"R\1 labs", "C++": "see plus plus", "东京": "Tokyo"}
    reply = "RAO's Raouls\nrao labs, C++\n去东京\nrao@example.com"
    chunks = chunks_of(reply, pronunciations=table)
    assert [chunk.spoken for chunk in chunks] == [
        "Rau's Raouls",
        r"R\1 labs, see plus plus",
        "去 Tokyo",
        "rao at example dot com",
    ]
    assert "".join(chunk.written for chunk in chunks) == reply


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("", ""),
        ("Doc", ""),
        ("Doctor", " Dr."),
        ("Doctor Rao paid 12 dollars", " Dr. Rao paid"),
        ("Doctor Rao paid 12 dollars and 75 cents", " Dr. Rao paid $12.75,"),
        ("Doctor Rao paid 12 dollars and 75 cents, 5", " Dr. Rao paid $12.75,"),
        ("Doctor Rao paid 12 dollars and 75 cents, 5 percent", " Dr. Rao paid $12.75, 5%"),
        ("Doctor Rao paid 12 dollars and 75 cents, 5 percent more", " Dr. Rao paid $12.75, 5% more."),
    ],
)
def test_a_written_word_counts_once_all_of_it_is_said(chunks_of, said, written):
    chunk = chunks_of("Hi. So. Dr. Rao paid $12.75, 5% more.")[-1]
    assert chunk.spoken.startswith(said)
    assert chunk.written_before(len(said)) == written


def test_each_character_is_a_word_in_a_script_without_spaces():
    assert Chunk("你好，世界。", "你好，世界。").written_before(4) == "你好，世"
