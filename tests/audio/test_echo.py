import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest

from antiphon.audio.echo import EchoGuard
from antiphon.audio.echo.canceller import Canceller
from antiphon.audio.echo.playback import EchoReference
from antiphon.audio.pcm import level_db
from tests.support.recordings import recordings

RATE, FRAME = 16_000, 160
HEARD_DB = -55  # what a voice detector would notice over the room tone


def at(seconds):
    return round(seconds * RATE)


def convolve(sound, response):
    size = 1 << (len(sound) + len(response)).bit_length()
    return np.fft.irfft(np.fft.rfft(sound, size) * np.fft.rfft(response, size))[: len(sound)]


def voice(seconds, seed, pitch=210, db=-18):
    """Syllables with a gliding pitch, changing formants and a little breath."""
    rng, syllables = np.random.default_rng(seed), []
    while sum(map(len, syllables)) < at(seconds):
        count = at(rng.uniform(0.12, 0.28))
        cycles = np.cumsum(np.linspace(*pitch * rng.uniform(0.8, 1.25, 2), count)) / RATE
        source = np.diff(np.floor(cycles), prepend=0) + rng.normal(0, 0.02, count)
        hz = np.fft.rfftfreq(count, 1 / RATE)
        formants = rng.uniform([300, 1000, 2400], [800, 2200, 3400])
        shape = sum(500 / f / (1 + ((hz - f) / 150) ** 2) for f in formants) * (hz > 70)
        syllable = np.fft.irfft(np.fft.rfft(source) * shape, count) * np.hanning(count) ** 0.5
        syllables += [syllable, np.zeros(at(rng.uniform(0, 0.06)))]
    sound = np.concatenate(syllables)[: at(seconds)]
    return (sound / sound.std() * 10 ** (db / 20)).astype(np.float32)


def room(decay_s=0.03, direct=1.0):
    age = np.arange(at(8 * decay_s))
    response = np.random.default_rng(7).normal(0, 0.05, len(age)) * np.exp(-age / at(decay_s))
    response[0] = direct
    return response


@dataclass
class Outcome:
    cleaned: np.ndarray
    voiced: np.ndarray  # these three have one value for each frame
    armed: np.ndarray
    settled: np.ndarray

    def pauses(self, start=0, end=1000):
        """When a sound would have paused the reply."""
        times = np.flatnonzero(self.voiced & self.settled) / 100
        return [time for time in times if start <= time < end]


class Scene:
    def __init__(self, seconds):
        self.mic = np.random.default_rng(0).normal(0, 4e-4, at(seconds)).astype(np.float32)
        self.pieces, self.drops = [], set()

    def say(self, sound, start):
        self.mic[at(start) :][: len(sound)] += sound[: len(self.mic) - at(start)]

    def play(self, reply, start):
        self.pieces += [(reply[i : i + 320], at(start) + i) for i in range(0, len(reply), 320)]

    def leak(self, sound, start, db=-12, response=None):
        response = room() if response is None else response
        padded = np.pad(sound, (0, len(response)))
        self.say(convolve(padded, response / np.linalg.norm(response) * 10 ** (db / 20)), start)

    def echo(self, reply, start, late=0.08, **path):
        self.play(reply, start)
        self.leak(reply, start + late, **path)

    def run(self, ahead=0.07):
        guard, pieces, rows = EchoGuard(), self.pieces[::-1], []
        for now in range(0, len(self.mic), FRAME):
            while pieces and pieces[-1][1] < now + at(ahead):
                guard.played(*pieces.pop())
            if now in self.drops:
                guard.dropped(now)
                pieces = []
            frame, echo_db = guard.process(self.mic[now : now + FRAME])
            assert frame.dtype == np.float32
            rows.append((frame, level_db(frame) > max(echo_db, HEARD_DB), guard.armed, guard.settled))
        cleaned, *flags = map(np.array, zip(*rows, strict=True))
        return Outcome(cleaned.ravel(), *flags)


TONE = (0.3 * np.sin(2 * np.pi * 440 * np.arange(at(4)) / RATE)).astype(np.float32)


@pytest.mark.parametrize("reply", [voice(4, 1), TONE], ids=["speech", "tone"])
@pytest.mark.parametrize("pitch", [110, 320])
def test_without_a_path_the_microphone_passes_untouched(reply, pitch):
    scene = Scene(6)
    scene.play(reply, 0.5)
    scene.say(voice(3, 2, pitch), 1.5)
    outcome = scene.run()
    assert not outcome.armed.any()
    assert np.array_equal(outcome.cleaned, scene.mic)
    assert not outcome.settled[60]
    assert outcome.settled[:40].all() and outcome.settled[130:].all()
    assert outcome.pauses()[0] < 1.55


@pytest.mark.parametrize(
    ("late", "db", "response"),
    [(-0.03, -12, room()), (0.08, -6, room()), (0.25, -30, room()), (0.6, -12, room(0.08, direct=0))],
    ids=["early", "loud", "faint", "late and reverberant"],
)
def test_echo_alone_never_pauses_a_reply_and_the_user_still_can(late, db, response):
    scene = Scene(15)
    for seed, (start, error) in enumerate([(0.5, 0), (6, 0.02), (11.5, -0.005)]):
        scene.echo(voice(4, seed), start, late + error, db=db, response=response)
    scene.say(voice(1.5, 9, pitch=120, db=db - 15), 13)
    outcome = scene.run()
    assert outcome.armed[round((0.5 + late + 0.25) * 100) :].all()
    assert outcome.settled[300:].all()
    assert 13 <= outcome.pauses()[0] < 13.3


def test_the_echo_goes_and_the_user_stays():
    scene, user = Scene(7), voice(1.5, 9, pitch=120, db=-24)
    scene.echo(voice(6, 1), 0.5)
    scene.say(user, 5)
    cleaned = scene.run().cleaned
    assert level_db(cleaned[at(2) : at(5)]) < level_db(scene.mic[at(2) : at(5)]) - 15
    assert np.corrcoef(cleaned[at(5.028) :][: len(user)], user)[0, 1] > 0.85


def test_audio_that_the_client_dropped_masks_nobody():
    scene, reply = Scene(6), voice(5, 1)
    scene.play(reply, 0.5)
    scene.leak(reply[: at(2.5)], 0.58, db=-6)
    scene.drops.add(at(3))
    scene.say(voice(0.4, 9, db=-48), 3.5)
    assert 3.5 <= scene.run(ahead=1).pauses()[0] < 3.65


def test_only_the_last_phrase_coming_back_is_caught_within_a_syllable():
    scene, reply = Scene(6), voice(4, 1)
    scene.play(reply, 0.5)
    scene.leak(reply[at(3) :], 3.75)
    outcome = scene.run()
    assert not outcome.armed[:375].any() and outcome.armed[390:].all()
    assert not outcome.voiced[390:].any()


def test_a_leak_at_the_start_of_each_reply_is_no_voice_but_an_early_interruption_is():
    scene = Scene(14)
    for seed, start in enumerate([0.5, 4, 7.5, 11]):
        scene.play(reply := voice(2, seed), start)
        scene.leak(reply[: at(0.15)], start + 0.08)
    scene.say(user := voice(1.5, 9, pitch=120, db=-26), 11.4)
    outcome = scene.run()
    assert not outcome.pauses(end=11.4)
    assert not outcome.voiced[100:1140].any()
    assert outcome.voiced[1140:1240].any()
    assert level_db(outcome.cleaned[at(11.4) : at(12.9)]) > level_db(user) - 3


def test_a_path_that_disappears_disarms_during_the_next_reply():
    scene = Scene(10)
    scene.play(reply := voice(4, 1), 0.5)
    scene.leak(reply[: at(2)], 0.58)
    scene.play(voice(3, 2), 6)
    outcome = scene.run()
    assert outcome.armed[200] and not outcome.armed[700:].any()
    assert np.array_equal(outcome.cleaned[at(7) :], scene.mic[at(7) :])


def test_a_path_whose_delay_jumps_is_found_again():
    scene = Scene(11)
    scene.echo(voice(3, 1), 0.5, late=0.08)
    scene.echo(voice(5, 2), 5, late=0.35)
    outcome = scene.run()
    assert not outcome.pauses(start=5.7)
    assert outcome.settled[750:].all()


def test_a_drifting_clock_is_followed_through_a_long_reply():
    scene, reply = Scene(62), voice(60, 1)
    scene.play(reply, 0.5)
    scene.leak(np.fft.irfft(np.fft.rfft(reply), round(len(reply) * 1.001)), 0.6)
    outcome = scene.run()
    assert outcome.armed[100:].all() and outcome.settled[300:].all()
    assert not outcome.pauses()


def test_memory_does_not_grow_with_the_call():
    guard, reply, frame = EchoGuard(), voice(0.02, 1), np.zeros(FRAME, np.float32)
    tracemalloc.start()
    for now in range(0, at(15), 2 * FRAME):
        guard.played(reply.copy(), now + at(0.1))
        guard.process(frame)
        guard.process(frame)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 500_000


def test_playback_reads_silence_around_and_after_what_was_dropped():
    playback = EchoReference()
    playback.add(np.float32([1, 2, 3]), 2)
    playback.add(np.float32([4, 5, 6]), 6)
    playback.drop_from(7)
    assert playback.read(0, 9).tolist() == [0, 0, 1, 2, 3, 0, 4, 0, 0]
    assert playback.read(3, 2).tolist() == [2, 3]


def test_the_canceller_removes_an_echo():
    played = voice(3, 1)
    heard = convolve(played, np.pad(room() / 5, (at(0.08), 0))).astype(np.float32)
    cleaned = Canceller().process(heard, played)
    assert level_db(cleaned[at(2) :]) < level_db(heard[at(2) :]) - 20


def test_recorded_callers_in_a_cafe_never_arm_it():
    cafe = recordings("background")[0][1]
    for _, request in recordings("requests", most=8):
        scene = Scene(4)
        scene.play(voice(3.5, 1), 0.2)
        scene.say(cafe / cafe.std() / 100, 0)
        scene.say(request, 0.3)
        assert not scene.run().armed.any()


def test_recorded_callers_interrupt_through_recorded_rooms():
    for (_, response), (row, request) in zip(
        recordings("rooms"), recordings("requests", most=3), strict=True
    ):
        scene = Scene(9)
        scene.echo(voice(4, 1), 0.5, response=response)
        scene.echo(voice(3, 2), 6, response=response)
        scene.say(request[at(row["speech_start_s"]) :], 7.5)
        assert 7.5 <= scene.run().pauses()[0] < 7.9
