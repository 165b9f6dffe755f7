import numpy as np
import pytest

from antiphon.engines.llm.embedded.sampling import choose, is_looping


def said_before_the_stop(text):
    words = text.split()
    ends = (end for end in range(1, len(words)) if is_looping(list(map(hash, words[:end])), words[end - 1]))
    return " ".join(words[: next(ends, None)])


def test_sampling_follows_the_odds_but_never_picks_from_the_far_tail():
    logits, random = np.log(np.array([0.6, 0.3, *[0.01] * 10], np.float32)), np.random.default_rng(0)
    picks = [choose(logits, 1, random) for _ in range(600)]
    assert set(picks) == {0, 1}
    assert picks.count(0) / len(picks) == pytest.approx(2 / 3, abs=0.06)


def test_a_repeated_sentence_ends_the_reply_at_its_full_stop():
    sentence = "I am sorry that I can not help you with that at the moment ."
    assert said_before_the_stop(f"{sentence} " * 5) == f"{sentence} {sentence}"


def test_a_loop_with_no_full_stop_is_cut_too():
    assert len(said_before_the_stop("very , " * 100).split()) == 34


@pytest.mark.parametrize(
    "text",
    [
        "No , no , no , no . No .",
        "It is 1" + " , 0 0 0" * 3 + " . Yes",
        "It is red . It is big . It is red . Yes",
    ],
)
def test_ordinary_repetition_is_kept(text):
    assert said_before_the_stop(text) == text
