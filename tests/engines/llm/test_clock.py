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
