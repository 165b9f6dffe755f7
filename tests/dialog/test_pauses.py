import random

import pytest

from antiphon.dialog.cues import Evidence
from antiphon.dialog.endpointer import Endpointing, answering_after
from antiphon.dialog.pauses import Pause, PauseProfile
from antiphon.dialog.words import words_for
from antiphon.settings import TurnSettings

ENGLISH = words_for("en")


def wait_s(profile, text="Lock the front door.", settings=None):
    return Endpointing.of(settings or TurnSettings()).wait(Evidence(text), ENGLISH, profile).seconds


@pytest.mark.parametrize("seed", range(20))
def test_any_caller_is_given_longer_than_their_last_pause_and_survives_being_stored(seed):
    chance, profile = random.Random(seed), PauseProfile()
    for _ in range(30):
        pause_s = chance.choice([0, 0, chance.uniform(0.15, 1.3)])
        profile = profile.after_turn([Pause(pause_s, 2)] if pause_s else [], 6, ends_in_dictation=False)
        assert max(0.3, pause_s) <= wait_s(profile) <= 2.8
        assert PauseProfile.of(profile.stored()) == profile


def test_a_silence_before_the_first_word_or_after_the_last_is_no_pause():
    profile = PauseProfile().after_turn([Pause(0.9, 0), Pause(0.9, 4)], 4, ends_in_dictation=False)
    assert profile.speech_s == (0,)


def test_a_one_word_turn_does_not_make_a_caller_fluent():
    assert PauseProfile().after_turn([], 1, ends_in_dictation=False) == PauseProfile()


def test_a_clients_silence_and_eagerness_keep_their_meaning_for_a_fluent_caller():
    fluent = PauseProfile((0,) * 8)
    assert wait_s(fluent, "Is it locked?", answering_after(TurnSettings(), 500)) == pytest.approx(0.5)
    assert wait_s(fluent, settings=TurnSettings(eagerness=0)) == pytest.approx(2 * wait_s(fluent))


def test_a_pause_in_noise_must_last_longer():
    wait = Endpointing.of(TurnSettings()).wait(Evidence("Is it locked?", in_noise=True), ENGLISH)
    assert wait.seconds > wait_s(None, "Is it locked?") and "noise" in wait.why
