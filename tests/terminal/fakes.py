"""An audio library with no hardware behind it, and speech for the tests."""

import asyncio
import functools
import threading
import time

import numpy as np

from antiphon.audio.pcm import CALL_RATE
from antiphon.audio.resample import resample
from antiphon_app.simulate.asking import synthesise
from antiphon_app.terminal.sound.interface import Device
from tests.support.real_models import InlineScheduler, steady_voice


class FakeStream:
    def __init__(self, tick):
        self.stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, args=[tick], daemon=True)
        self._thread.start()

    def _run(self, tick):
        due = time.monotonic()
        while not self.stopped.wait(max(0, (due := due + 0.01) - time.monotonic())):
            tick()

    def close(self):
        self.stopped.set()
        self._thread.join()


class FakeLibrary:
    """Like cheap hardware, its loudspeaker takes only 48 kHz stereo and its microphone only 44.1 kHz."""

    name = "a fake"

    def __init__(self, noise=1e-4):
        self.microphone = Device("input", 0, "Desk microphone", "Fake", 44_100, 1, is_default=True)
        self.loudspeaker = Device("output", 1, "Desk loudspeaker", "Fake", 48_000, 2, is_default=True)
        self.streams = {}
        self.blocks = []
        self._noise = noise
        self._voice = np.zeros(0, np.float32)

    def devices(self):
        return [self.microphone, self.loudspeaker]

    def say(self, samples):
        self._voice = resample(samples, CALL_RATE, self.microphone.rate)

    def played(self):
        return np.frombuffer(b"".join(self.blocks), np.float32).reshape(-1, 2)

    def record(self, device, channels, capture):
        random = np.random.default_rng(0)

        def tick():
            block = random.normal(0, self._noise, device.block).astype(np.float32)
            said, self._voice = self._voice[: device.block], self._voice[device.block :]
            block[: len(said)] += said
            capture(block.tobytes())

        return self._start(device, channels, tick)

    def play(self, device, channels, render):
        return self._start(device, channels, lambda: self.blocks.append(render(device.block, 0.02)))

    def _start(self, device, channels, tick):
        if device not in self.devices() or channels != device.channels:
            raise OSError("Invalid number of channels")
        stream = self.streams[device.direction] = FakeStream(tick)
        return stream


@functools.cache
def spoken(text, speed=1.0):
    """`text` in the default voice, at the call's rate. Call it outside any event loop."""
    return asyncio.run(synthesise(steady_voice(InlineScheduler(0), speed=speed), text))


def as_the_user(text):
    """The same voice made deeper, so that it is another person's."""
    return resample(spoken(text, 1.2), CALL_RATE, CALL_RATE * 5 // 4)


async def until(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
