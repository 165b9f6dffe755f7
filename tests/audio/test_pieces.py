import numpy as np
import pytest

from antiphon.audio.pieces import split_at_pauses

RATE = 16_000


def noise(generator, count):
    return generator.normal(0, 0.1, count).astype(np.float32)


@pytest.mark.parametrize("seed", range(20))
def test_pieces_fit_and_add_up_to_the_audio(seed):
    generator = np.random.default_rng(seed)
    audio = noise(generator, 10 * RATE + int(generator.choice([1, generator.integers(50 * RATE)])))
    pieces = split_at_pauses(audio, 10 * RATE)
    assert np.array_equal(np.concatenate(pieces), audio)
    assert all(RATE <= len(piece) <= 10 * RATE for piece in pieces)


def test_the_cut_falls_in_a_pause_and_not_in_the_gap_inside_a_word():
    audio = noise(np.random.default_rng(0), 15 * RATE)
    audio[6 * RATE : 6 * RATE + RATE // 20] = 0
    audio[8 * RATE : 8 * RATE + RATE // 3] *= 0.1
    first, _ = split_at_pauses(audio, 10 * RATE)
    assert 8 < len(first) / RATE < 8.33
