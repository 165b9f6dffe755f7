"""The echo path is simulated, block by block, as the devices would deliver it."""

import numpy as np
import pytest

from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, level_db
from antiphon.audio.resample import resample
from antiphon_app.terminal.echo import EchoControl
from tests.terminal.fakes import as_the_user, spoken

pytestmark = pytest.mark.models

RATE = 48_000
REPLY = (
    "The train to Leeds leaves from platform nine at a quarter past four, and it calls at Doncaster and "
    "Wakefield on the way, so you should be there well before the evening rush begins."
)
INTERRUPTION = "Wait, I would rather travel tomorrow morning."


def place(samples, at_s, seconds=12):
    track = np.zeros(seconds * RATE, np.float32)
    part = resample(samples, CALL_RATE, RATE)[: len(track) - round(at_s * RATE)]
    track[round(at_s * RATE) :][: len(part)] = part
    return track


def echo_of(played, delay_s, gain_db=-12):
    return np.roll(played, round(delay_s * RATE)) * np.float32(10 ** (gain_db / 20))


def in_a_room(sound, decay_s=0.3):
    time = np.arange(round(decay_s * RATE)) / RATE
    response = np.random.default_rng(1).normal(size=len(time)) * 1000 ** (-time / decay_s)
    response *= 0.6 / np.linalg.norm(response)
    response[0] = 0.8
    return np.fft.irfft(np.fft.rfft(sound) * np.fft.rfft(response, len(sound))).astype(np.float32)


def run(played, heard, half_duplex=False):
    """Returns the control, and what it let through."""
    control = EchoControl(RATE, RATE, half_duplex)
    heard = heard + np.random.default_rng(0).normal(0, 3e-4, len(heard)).astype(np.float32)
    blocks = zip(heard.reshape(-1, RATE // 100), played.reshape(-1, RATE // 100), strict=True)
    return control, np.concatenate([control.process(*pair) for pair in blocks])


def between(sent, start_s, end_s):
    return sent[round(start_s * LISTEN_RATE) : round(end_s * LISTEN_RATE)]


@pytest.fixture(scope="module")
def played():
    return place(spoken(REPLY)[: 8 * CALL_RATE], 0.5)


@pytest.mark.parametrize("delay_s", [0.04, 0.11, 0.35])
@pytest.mark.parametrize("path", [np.asarray, in_a_room])
def test_echo_is_removed_and_a_voice_over_it_is_kept(played, delay_s, path):
    user = place(as_the_user(INTERRUPTION), 5)
    control, sent = run(played, path(echo_of(played, delay_s)) + user)
    assert control.is_cancelling
    assert level_db(between(sent, 1.5, 5)) < -55
    assert level_db(between(sent, 5, 7)) == pytest.approx(level_db(user[5 * RATE : 7 * RATE]), abs=3)


@pytest.mark.parametrize("voice", [as_the_user, spoken])
def test_with_headphones_the_voice_is_untouched(played, voice):
    user = place(voice(INTERRUPTION), 0.6) + place(voice(INTERRUPTION), 5)
    control, sent = run(played, user)
    _, alone = run(0 * played, user)
    assert not control.is_cancelling and not control.half_duplex
    assert np.array_equal(sent, alone)


@pytest.mark.parametrize("drift", [-0.001, 0.001])
def test_clocks_that_drift_apart_keep_the_echo_out(played, drift):
    long = np.tile(played, 3)
    echo = np.interp(np.arange(len(long)) * (1 + drift), np.arange(len(long)), echo_of(long, 0.15))
    control, sent = run(long, echo.astype(np.float32))
    assert not control.half_duplex
    assert level_db(between(sent, 24, 36)) < -55


@pytest.mark.parametrize("delay_s", [0.9, 1.6])
@pytest.mark.parametrize("path", [np.asarray, in_a_room, lambda echo: np.clip(8 * echo, -0.2, 0.2)])
def test_echo_that_cannot_be_cancelled_makes_the_call_half_duplex(played, delay_s, path):
    user = place(as_the_user("Thank you."), 10.8)
    control, sent = run(played, path(echo_of(played, delay_s)) + user)
    assert control.half_duplex
    assert not between(sent, 0.5 + delay_s + 1, 8.5 + delay_s).any()
    assert level_db(between(sent, 10.8, 11.5)) > -35


def test_half_duplex_can_be_asked_for(played):
    _, sent = run(played, echo_of(played, 0.1), half_duplex=True)
    assert level_db(sent) < -65
