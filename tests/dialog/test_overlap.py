import pytest

from antiphon.dialog.overlap import Backdrop, is_real_speech
from antiphon.dialog.words import words_for

ENGLISH = words_for("en")
TALKING = Backdrop(speaking=True)
LEAKING = Backdrop(speaking=True, echo="then pick your dates and send the request to your manager.")


@pytest.mark.parametrize(
    ("text", "backdrop", "real"),
    [
        ("Mmm-hmm.", TALKING, False),
        ("Oh, I see. Thank you!", TALKING, False),
        ("Yes.", TALKING, False),
        ("Yes.", Backdrop(speaking=True, asked=True), True),
        ("Hmm.", Backdrop(speaking=True, asked=True), False),
        ("Please.", Backdrop(), True),
        ("No.", TALKING, True),
        ("Yeah, but not that one.", TALKING, True),
        ("Pick your date and send a request", LEAKING, False),
        ("Manager.", LEAKING, False),
        ("Who is my manager, though?", LEAKING, True),
        ("Stop.", LEAKING, True),
        ("Pick your dates and send the request", TALKING, True),
    ],
)
def test_verdicts(text, backdrop, real):
    assert is_real_speech(text, 0.9, True, backdrop, ENGLISH) is real


def test_a_doubtful_or_unfinished_lone_word_does_not_interrupt():
    assert not is_real_speech("Puffer!", 0.2, True, TALKING, ENGLISH)
    assert not is_real_speech("Oak", 0.9, False, TALKING, ENGLISH)
    assert is_real_speech("Stop", 0.2, False, TALKING, ENGLISH)


@pytest.mark.parametrize(
    ("language", "text"), [("en", "No."), ("en", "Oh, no!"), ("de", "Nein"), ("zh", "不对。")]
)
def test_a_doubtful_objection_interrupts_unless_it_is_an_echo(language, text):
    words = words_for(language)
    assert is_real_speech(text, 0.07, True, TALKING, words)
    assert not is_real_speech(text, 0.07, True, Backdrop(speaking=True, echo=text), words)
    assert not is_real_speech(text, 0.07, True, TALKING, words_for(language, objections=[]))


def test_two_doubtful_words_interrupt_once_they_are_finished():
    assert is_real_speech("Lights of", 0.2, True, LEAKING, ENGLISH)
    assert not is_real_speech("Lights of", 0.2, False, LEAKING, ENGLISH)
    assert not is_real_speech("Lights of", 0.07, True, LEAKING, ENGLISH)


def test_a_stop_word_whose_last_consonant_was_swallowed_still_stops():
    assert is_real_speech("Sto", 0.2, True, TALKING, ENGLISH)
    assert ENGLISH.is_stop("Okay, wai") and words_for("de").is_stop("Hal")
    assert not ENGLISH.is_stop("Sto the timer") and not ENGLISH.is_stop("Store")
    assert not words_for("es").is_stop("Par")


def test_lists_are_per_language_and_work_without_spaces():
    chinese = words_for("zh")
    assert chinese.is_stop("好的，停一下。") and not chinese.is_stop("停车场在哪里？")
    assert not is_real_speech("嗯嗯", 0.9, True, TALKING, chinese)
    assert is_real_speech("okay", 0.9, True, TALKING, words_for("fi"))


@pytest.mark.parametrize(
    ("language", "text", "real"),
    [
        ("it", "Hmm.", False),
        ("sw", "Mm-hmm.", False),
        ("hi", "हाँ", False),
        ("auto", "हाँ", False),
        ("ja", "うん", False),
        ("ru", "Угу.", False),
        ("hi", "रुको", True),
        ("it", "No, domani.", True),
    ],
)
def test_hums_and_backchannels_in_other_languages(language, text, real):
    assert is_real_speech(text, 0.9, True, TALKING, words_for(language)) is real
