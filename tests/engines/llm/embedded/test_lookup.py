import pytest

from antiphon.engines.llm.embedded.lookup import guess_next


@pytest.mark.parametrize(
    ("reply", "guess"),
    [([], []), ([2], []), ([1, 2], [7, 8]), ([0, 1, 2], [3, 4, 5]), ([9, 9], []), ([7, 8], [])],
)
def test_the_guess_follows_the_longest_and_then_the_latest_match(reply, guess):
    assert guess_next(reply, [0, 1, 2, 3, 4, 5, 1, 2, 7, 8]) == guess
