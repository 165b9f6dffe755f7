import pytest

from antiphon.engines.asr.whisper.loops import cut_loop, repeats_itself


@pytest.mark.parametrize(
    "text", ["Stop. Stop.", "next next next", "Hi. Lock the door. Lock the door", "请把门锁上。请把门锁上。"]
)
def test_a_sentence_that_comes_round_again_is_suspected(text):
    assert repeats_itself(text)


@pytest.mark.parametrize(
    "text", ["No, no, no.", "It is 5 5 5 5.", "2020", "Mama", "谢谢", "very very good", ""]
)
def test_everyday_repetition_is_not(text):
    assert not repeats_itself(text)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Lock it. Lock it. Lock it. Lo", "Lock it."),
        ("Dial 5 5 5 now. Go on. Go on. Go on.", "Dial 5 5 5 now. Go on."),
        ("Oh, oh, oh, oh, oh", "Oh"),
        ("锁门。锁门。锁门。锁", "锁门。"),
        ("No, no, no, I did not say that", "No, no, no, I did not say that"),
    ],
)
def test_only_the_loop_that_ends_the_text_is_cut(text, kept):
    assert cut_loop(text) == kept
