import pytest

from antiphon.listen.completeness import completeness


@pytest.mark.parametrize(
    ("cut", "whole"),
    [
        ("I would like to", "I would like to check my balance"),
        ("What is the weather in", "What is the weather in London"),
        ("Can you tell me", "Can you tell me a joke"),
    ],
)
def test_a_sentence_scores_above_its_beginning(cut, whole):
    assert completeness(whole, asked=False) > completeness(cut, asked=False) + 2


def test_case_punctuation_and_silence_do_not_count():
    assert completeness("I WANT THE.", asked=False) == completeness("i want the", asked=False)
    assert completeness("...", asked=False) is None
