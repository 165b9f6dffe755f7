import pytest

from antiphon.speak.text import Chunker
from antiphon.speak.text.presets import ASSISTANT, chunks_of_about


def said(text, language="en", preset=ASSISTANT, **options):
    chunker = Chunker(language=language, preset=preset, **options)
    return " ".join(chunk.spoken for chunk in chunker.push(text) + chunker.finish())


@pytest.mark.parametrize("preset", [ASSISTANT, chunks_of_about(2)])
@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("Your order number is 48213907.", "Your order number is 4 8 2 1, 3 9 0 7."),
        ("I have 7151390787.", "I have 7 1 5, 1 3 9, 0 7 8 7."),
        ("Quote BK-20417 today.", "Quote B, K, 2 0 4 1 7 today."),
        ("The zip is 94110.", "The zip is 9 4 1 1 0."),
        ("So your code is: 730914", "So your code is: 7 3 0, 9 1 4"),
        ("It is the card ending in 4421.", "It is the card ending in 4 4 2 1."),
        ("That is G-A-R-C-I-A.", "That is G, A, R, C, I, A."),
        ("After World War II ended.", "After World War two ended."),
        ("Henry VIII wrote Chapter IV.", "Henry the eighth wrote Chapter four."),
        ("Louis XIV's palace.", "Louis the 14th's palace."),
    ],
)
def test_codes_and_numerals_are_read_alike_wherever_the_text_is_cut(written, spoken, preset):
    assert said(written, preset=preset) == spoken


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("Mon-Thu", "Monday to Thursday"),
        ("Open Tues. – Sat. only.", "Open Tuesday to Saturday only."),
        ("MON–FRI", "Monday to Friday"),
        ("Monday-Friday", "Monday to Friday"),
        ("Jan-Mar", "January to March"),
    ],
)
def test_ranges_of_days_and_months(written, spoken):
    assert said(written) == spoken


@pytest.mark.parametrize(
    "text",
    [
        "About 8000000 live there.",
        "It has 1,234,567 members.",
        "The number is 1500.",
        "I told John I would come.",
        "An IV drip and an X-ray.",
        "Order 500 of them.",
    ],
)
def test_amounts_and_words_that_only_look_like_codes_are_left(text):
    assert said(text) == text


@pytest.mark.parametrize(
    ("language", "written", "spoken"),
    [
        ("ru", "Сейчас -7 градусов.", "Сейчас минус 7 градусов."),
        ("pl", "-4 stopnie", "minus 4 stopnie"),
        ("fr", "Il fait −3 degrés.", "Il fait moins 3 degrés."),
        ("de", "Es dauert 3-4 Tage.", "Es dauert 3-4 Tage."),
        ("zh", "请马上打110报警。", "请马上打幺幺零报警。"),
        ("zh", "火警电话：119。", "火警电话：幺幺九。"),
        ("zh", "客服热线：95588。", "客服热线：九五五八八。"),
        ("zh", "有120个人。", "有一百二十个人。"),
        ("zh", "他打了120分。", "他打了一百二十分。"),
    ],
)
def test_signs_and_service_numbers_in_other_languages(language, written, spoken):
    assert said(written, language) == spoken


def test_only_a_models_output_has_thoughts_in_the_middle():
    text = "Wait for the <thought> tag. The rest follows."
    assert said(text, is_from_model=False) == "Wait for the thought tag. The rest follows."
    assert said(text) == "Wait for the"


def test_a_terminals_codes_are_silent():
    assert said("\x1b]0;title\x07All \x1b[1;32mpassed\x1b[0m today.") == "All passed today."
