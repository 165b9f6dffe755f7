"""The detector's rules, on a synthetic voice and a speech model that believes every loud sound."""

import pickle

import numpy as np
import pytest

from antiphon.audio.pcm import level_db
from antiphon.listen.vad.detector import FRAME, VoiceDetector
from tests.support.voices import RATE, hiss, hum, loudness_model, quiet, stretches


def heard(*parts, over=None, model=None):
    audio = np.concatenate(parts)
    room = np.resize(hiss(3, -66) if over is None else over, len(audio))
    return stretches(VoiceDetector(model or loudness_model()), audio + room)


def sure_after(seconds):
    answers = iter([0.0] * int(seconds * RATE / 512))
    return lambda _: next(answers, 1.0)


def spans(*expected):
    return [pytest.approx(span, abs=0.025) for span in expected]


@pytest.mark.parametrize("room", [quiet(1), hiss(3, -66)], ids=["zeros", "room tone"])
@pytest.mark.parametrize("level", [-6, -20, -42])
def test_a_voice_is_one_stretch_with_true_edges(room, level):
    assert heard(quiet(1), hum(1.5, level), quiet(1), over=room) == spans((1, 2.5))


def test_a_voice_at_the_first_sample_is_heard_from_there():
    assert heard(hum(1), quiet(1)) == spans((0, 1))


def test_onset_is_confirmed_within_five_frames():
    detector = VoiceDetector(loudness_model())
    stretches(detector, hiss(1, -66))
    assert stretches(detector, hum(0.05))


def test_a_late_confirmation_is_dated_back_to_the_onset():
    assert heard(quiet(1), hum(1), quiet(1), model=sure_after(1.15)) == spans((1, 2))


def test_the_speech_model_gets_every_sample_once_and_in_order():
    windows, audio = [], hiss(0.32, -30)
    stretches(VoiceDetector(lambda window: windows.append(window) or 0.0), audio)
    assert np.array_equal(np.stack(windows), audio.reshape(10, 512))


def test_a_sound_that_is_not_speech_is_not_a_voice():
    assert heard(quiet(1), hum(1), model=lambda _: 0.0) == []


def test_a_model_that_is_slow_to_stop_does_not_move_the_end():
    assert heard(quiet(1), hum(1), quiet(1), model=sure_after(1)) == spans((1, 2))


def test_a_click_or_a_breath_does_not_reopen_the_voice():
    after = [quiet(0.1), hiss(0.3, -58), quiet(0.3), hiss(0.002, -15), quiet(1)]
    assert heard(quiet(1), hum(1, -15), *after, model=sure_after(1)) == spans((1, 2))


@pytest.mark.parametrize(("level", "probability", "count"), [(-45, 0.3, 1), (-45, 0.6, 2), (-25, 0.3, 2)])
def test_a_sound_far_fainter_than_the_user_must_be_likelier_speech(level, probability, count):
    answers = iter([0.0] * 31 + [1.0] * 31 + [0.0] * 93)
    parts = [quiet(1), hum(1, -15), quiet(3), hum(0.3, level), quiet(1)]
    assert len(heard(*parts, model=lambda _: next(answers, probability))) == count


def test_a_short_quiet_word_is_heard_after_loud_speech():
    assert heard(quiet(1), hum(2), quiet(1), hum(0.18, -35), quiet(1)) == spans((1, 3), (4, 4.18))


def test_a_quieter_speaker_in_a_quiet_room_is_heard_to_the_end():
    assert heard(quiet(1), hum(2), quiet(0.4), hum(12, -35), quiet(1)) == spans((1, 3), (3.4, 15.4))


def test_steady_noise_is_learnt_and_does_not_hold_the_turn_open():
    found = heard(quiet(3), hum(1), quiet(5), over=hiss(9, -32), model=lambda _: 0.6)
    assert found == spans((3, 4))


def test_a_call_that_opens_on_a_crowd_soon_learns_it():
    found = heard(quiet(5), hum(1), quiet(2), over=hiss(8, -32), model=lambda _: 0.85)
    assert found[0][1] < 1.5
    assert found[1:] == spans((5, 6))


def test_a_loud_word_in_a_crowd_is_heard_though_the_model_misses_it():
    def misled(window):
        return 0.6 if level_db(window) < -33 else 0.0

    assert heard(quiet(3), hum(0.3, -15), quiet(1), over=hiss(5, -36), model=misled) == spans((3, 3.3))


def test_soft_passages_of_a_long_turn_are_not_taken_for_a_second_talker():
    loud, soft = [hum(0.35, -18), quiet(0.05)], [hum(0.35, -32), quiet(0.05)]
    assert heard(quiet(1), *(loud * 5 + soft * 3) * 10, quiet(1)) == spans((1, 32.95))


def test_a_voice_barely_above_steady_noise_is_heard_when_the_model_is_sure():
    assert heard(quiet(3), hum(1), quiet(2), over=hiss(6, -23), model=loudness_model(-21))


def test_a_second_talker_stops_counting_once_the_user_has_spoken():
    found = heard(quiet(2), hum(2), quiet(20), hum(0.5), quiet(2), over=hum(27, -35))
    assert found[0][1] == pytest.approx(4, abs=0.03)
    assert found[1:] == spans((24, 24.5))


def test_a_second_talker_is_found_when_the_user_spoke_first():
    [(_, end)] = heard(hum(2), quiet(10), over=hum(12, -35))
    assert end < 4.5


def test_a_quiet_voice_is_heard_again_once_the_second_talker_has_left():
    talker = np.concatenate([hum(6, -35), quiet(8)])
    found = heard(quiet(2), hum(2), quiet(8), hum(0.3, -35), quiet(1), over=talker)
    assert found[-1:] == spans((12, 12.3))


def test_echo_is_not_the_user_and_teaches_the_room_nothing():
    detector = VoiceDetector(loudness_model())
    stretches(detector, hiss(2, -66))
    noise = detector.noise_db
    for frame in hum(5, -25).reshape(-1, FRAME):
        assert list(detector.push(frame, [level_db(frame) + 3])) == [None]
        assert not detector.stirring
    assert detector.noise_db == noise
    assert stretches(detector, np.concatenate([hiss(0.2, -66), hum(0.18, -38)])) == spans((7.2, 7.38))


def test_the_user_is_heard_over_the_echo():
    detector = VoiceDetector(loudness_model())
    audio = hum(4, -40) + np.concatenate([quiet(2), hum(1), quiet(1)])
    assert stretches(detector, audio, echo_db=-33) == spans((2, 3))


@pytest.mark.parametrize("seed", range(3))
def test_stirring_is_brief_however_the_room_clatters(seed):
    random = np.random.default_rng(seed)
    audio = np.concatenate([hiss(random.integers(1, 40) / 100, random.uniform(-70, -15)) for _ in range(60)])
    detector, run, longest = VoiceDetector(lambda _: 0.0), 0, 0
    for frame in audio[: len(audio) // FRAME * FRAME].reshape(-1, FRAME):
        stretches(detector, frame)
        run = run + 1 if detector.stirring else 0
        longest = max(longest, run)
    assert 0 < longest * FRAME / RATE <= 0.12


def test_five_minutes_of_talk_neither_deafen_it_nor_grow_it():
    detector, minute = VoiceDetector(loudness_model()), hum(60)
    stretches(detector, minute)
    size = size_of(detector)
    for minutes in range(2, 6):
        assert stretches(detector, minute) == spans((0, 60 * minutes))
    assert size_of(detector) < size * 1.1
    question = np.concatenate([hiss(1, -66), hum(1, -32)])
    assert stretches(detector, question)[-1:] == spans((301, 302))


def size_of(detector):
    return len(pickle.dumps(vars(detector) | {"_webrtc": None, "_speech_probability": None}))
