import numpy as np
import pytest

from antiphon.audio.pcm import CALL_RATE
from antiphon_app.terminal.player import Player

RATE = 48_000
DELAY_S = 0.03


class Rig:
    def __init__(self):
        self.now = 100.0
        self.player = Player(RATE, lambda: self.now)

    def send(self, seconds, item_id="a", level=0.5):
        for _ in range(round(seconds * 50)):
            self.player.add(item_id, np.full(CALL_RATE // 50, level, np.float32))

    def play(self, seconds):
        blocks = []
        for _ in range(round(seconds * 100)):
            blocks.append(self.player.render(RATE // 100, DELAY_S))
            self.now += 0.01
        return np.concatenate(blocks)


@pytest.fixture
def rig():
    return Rig()


@pytest.mark.parametrize("rate", [8_000, 22_050, 44_100, 48_000, 96_000])
def test_audio_cut_at_random_edges_plays_as_one_smooth_tone(rate):
    random, player = np.random.default_rng(rate), Player(rate)
    tone = 0.5 * np.sin(2 * np.pi * 300 * np.arange(CALL_RATE) / CALL_RATE).astype(np.float32)
    for piece in np.split(tone, np.sort(random.integers(0, len(tone), 60))):
        player.add("a", piece)
    played = np.concatenate([player.render(int(random.integers(1, rate // 50)), 0) for _ in range(200)])
    expected = 0.5 * np.sin(2 * np.pi * 300 * np.arange(rate) / rate)
    middle = slice(rate // 100, rate - rate // 100)
    assert np.abs(played[middle] - expected[middle]).max() < 0.002


def test_the_position_allows_for_the_device_and_stops_being_reported_at_the_end(rig):
    rig.send(0.5)
    rig.play(0.02)
    assert rig.player.position() is None
    rig.play(0.2)
    assert rig.player.position().seconds == pytest.approx(0.22 - DELAY_S, abs=0.001)
    rig.play(0.4)
    assert rig.player.position() is None


def test_a_pause_fades_out_within_one_block(rig):
    rig.send(1)
    rig.play(0.2)
    assert rig.player.pause().seconds == pytest.approx(0.2)
    after = rig.play(0.1)
    assert after[0] == pytest.approx(0.5, abs=0.01)
    assert np.abs(np.diff(after)).max() < 0.01
    assert not after[RATE // 100 :].any()
    assert rig.player.position() is None


def test_audio_dropped_at_a_pause_counts_as_passed_once_more_plays(rig):
    rig.send(1)
    rig.play(0.2)
    rig.player.pause()
    rig.play(0.3)
    rig.send(1)
    rig.play(0.13)
    assert rig.player.position().seconds == pytest.approx(1.1, abs=0.001)
    assert rig.player.underruns == 0


def test_late_audio_of_a_flushed_reply_is_ignored_and_the_next_reply_plays(rig):
    rig.send(1)
    rig.play(0.1)
    rig.player.flush("a")
    rig.play(0.01)
    rig.send(1)
    assert not rig.play(0.1).any()
    rig.send(0.2, "b")
    assert rig.play(0.1).any()
    assert rig.player.position().item_id == "b"


def test_a_reply_flushed_before_its_first_audio_is_never_heard(rig):
    assert rig.player.flush("a") is None
    rig.send(1)
    assert not rig.play(0.1).any()


def test_only_a_gap_inside_a_reply_is_an_underrun(rig):
    rig.play(0.1)
    rig.send(0.1)
    rig.play(0.3)
    assert rig.player.underruns == 0
    rig.send(0.1)
    assert rig.player.underruns == 1
    rig.play(0.3)
    rig.send(0.1, "b")
    assert rig.player.underruns == 0
