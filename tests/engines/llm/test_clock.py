from datetime import datetime

import pytest

from antiphon.engines.llm.clock import with_clock
from antiphon.messages import Message

EARLIER = [Message("system", "Be brief."), Message("user", "What time is it?"), Message("assistant", "Noon.")]


@pytest.mark.parametrize(
    ("question", "told"),
    [
        ("What time is it?", "12:05 AM"),
        ("What’s the date?", "Wednesday, December 31, 2031"),
        ("Are you open tomorrow?", "Thursday, January 1, 2032"),
        ("现在几点？", "12:05 AM"),
        ("Wie spät ist es?", "12:05 AM"),
    ],
)
def test_only_the_newest_question_is_given_the_clock(question, told):
    *earlier, asked = with_clock([*EARLIER, Message("user", question)], datetime(2031, 12, 31, 0, 5))
    assert earlier == EARLIER
    assert asked.text.endswith(question) and told in asked.text


@pytest.mark.parametrize("question", ["Set a timer.", "What is three times four?", "Who wrote Emma?"])
def test_other_questions_are_left_alone(question):
    messages = [*EARLIER, Message("user", question)]
    assert with_clock(messages, datetime.now()) == messages


@pytest.mark.parametrize(
    ("form", "is_told"),
    [("What time is it? {0}", True), ("{0} What time is it?", True), ("{0} What time is it? {0}", False)],
)
def test_a_long_message_is_searched_only_at_its_ends_and_is_kept_whole(form, is_told):
    text = form.format("Here is a passage. " * 500)
    (asked,) = with_clock([Message("user", text)], datetime(2031, 12, 31, 0, 5))
    assert asked.text.endswith(text)
    assert ("12:05 AM" in asked.text) == is_told
