"""Lost, late and suppressed packets, in virtual time."""

import asyncio
import random

import numpy as np
import pytest

from antiphon.audio.pcm import CALL_RATE, level_db, to_pcm16
from antiphon_app.transports.media.codecs import Narrowband
from antiphon_app.transports.media.packet_input import NO_MEDIA, PacketInput
from tests.support.voices import hum

pytestmark = pytest.mark.virtual

PACKETS = [to_pcm16(frame) for frame in hum(4, rate=8000).reshape(-1, 160)]


class Sink(list):
    async def hear(self, samples, received_at=None):
        self.append((asyncio.get_running_loop().time(), samples))


async def heard(arrivals, seconds):
    """`arrivals` maps a packet's number to when it comes."""
    loop, packets, sink = asyncio.get_running_loop(), PacketInput(Narrowband(None)), Sink()
    for number, at in arrivals.items():
        loop.call_later(at, packets.push, PACKETS[number], (2**32 - 999 + 160 * number) % 2**32)
    began, running = loop.time(), asyncio.create_task(packets.run(sink))
    await asyncio.sleep(seconds)
    running.cancel()
    return np.concatenate([samples for _, samples in sink]), [at - began for at, _ in sink]


async def test_packets_in_order_are_not_held():
    _, times = await heard({n: 0.02 * n for n in range(50)}, 1)
    assert times == pytest.approx([0.02 * n for n in range(50)])


@pytest.mark.parametrize("seed", range(5))
async def test_loss_and_jitter_leave_the_length_and_no_hole(seed):
    chance = random.Random(seed)
    kept = [n for n in range(200) if n in (0, 199) or chance.random() > 0.03]
    audio, _ = await heard({n: 0.02 * n + chance.uniform(0, 0.03) * bool(n) for n in kept}, 4.06)
    assert len(audio) / CALL_RATE == pytest.approx(4, abs=0.005)
    assert min(map(level_db, np.array_split(audio, 100))) > -35


async def test_suppressed_silence_is_filled_as_it_passes_and_only_once():
    audio, times = await heard({n: 0.02 * n for n in (*range(25), *range(175, 200))}, 4)
    assert len(audio) / CALL_RATE == pytest.approx(4, abs=0.005) and max(np.diff(times)) < 0.3


async def test_a_stall_loses_no_audio():
    audio, _ = await heard({n: max(0.02 * n, 1.5 * (n >= 25)) + n * 1e-6 for n in range(100)}, 2.05)
    assert len(audio) / CALL_RATE > 2.8


async def test_a_line_that_sends_nothing_times_out():
    assert await PacketInput(Narrowband(None)).run(Sink(), timeout_s=30) is NO_MEDIA
