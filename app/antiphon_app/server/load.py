"""Measures whether this process could serve one more call without slowing the others."""

import asyncio
import math
import statistics
import time
from collections.abc import Callable

import numpy as np

from antiphon.audio.pcm import CALL_RATE
from antiphon.call.engines import Engines
from antiphon.listen.audio_input import AudioInput
from antiphon.listen.clock import InputClock
from antiphon.listen.vad.detector import VoiceDetector

# These were fitted with `antiphon bench load`: see docs/performance.md.
BUSIEST_LOOP = 0.85  # of a core
BUSIEST_CORES = 0.62  # of those that are this process's share, since the system and the engines need some
BUSIEST_ENGINES = 0.85  # of the cores, in work that a caller waits for
LONGEST_LAG_S = 0.02  # of the event loop, on average
WHOLE_CALL = 3.3  # a talking call's cost, over that of listening to unbroken speech
TRIALS = 15

ALWAYS_TAKEN = 8  # if so few calls load the loop, something else is the cause
ALWAYS_TAKEN_BY_ENGINES = 2
PULSE_S = 0.1
LOOP_MEMORY_S = 2.0
ENGINE_MEMORY_S = 10.0  # a turn's work comes in one burst


class Load:
    def __init__(self) -> None:
        self.call_cost = 0.0  # of a core, from a trial at start-up, since new calls cost little at first
        self.loop_use = self.engine_use = self.lag_s = 0.0
        self.recent_calls = 0.0  # averaged as `loop_use` is, or a rush of calls would look cheap

    def capacity(self, calls: int, cores: int) -> float:
        """How many calls it could serve, judging by the `calls` that it has."""
        busiest = min(BUSIEST_LOOP, BUSIEST_CORES * cores)
        by_trial = busiest / self.call_cost if self.call_cost else math.inf
        by_loop = self.recent_calls * busiest / self.loop_use if calls and self.loop_use else math.inf
        by_lag = calls if self.lag_s > LONGEST_LAG_S else math.inf
        by_engines = calls * BUSIEST_ENGINES / self.engine_use if calls and self.engine_use else math.inf
        return min(
            max(min(by_trial, by_loop, by_lag), ALWAYS_TAKEN), max(by_engines, ALWAYS_TAKEN_BY_ENGINES)
        )

    def try_listening(self, engines: Engines) -> None:
        """Times the listening to a second of sound, several times, and takes the median."""
        sound = np.random.default_rng(0).normal(0, 0.05, (50, CALL_RATE // 50)).astype(np.float32)
        heard = AudioInput(VoiceDetector(engines.speech_probability()), None, InputClock(0))
        seconds = []
        for _ in range(TRIALS):
            began = time.perf_counter()
            for packet in sound:
                list(heard.hear(packet, 0))
            seconds.append(time.perf_counter() - began)
        self.call_cost = WHOLE_CALL * statistics.median(seconds)

    async def watch(self, engines: Engines, calls: Callable[[], int]) -> None:
        now = asyncio.get_running_loop().time
        while True:
            began, cpu_s, engine_s = now(), time.thread_time(), engines.busy_s()
            await asyncio.sleep(PULSE_S)
            took_s = now() - began
            weight = min(took_s, 2 * PULSE_S) / LOOP_MEMORY_S  # one stall says little
            self.lag_s += weight * (min(took_s - PULSE_S, PULSE_S) - self.lag_s)
            self.loop_use += weight * ((time.thread_time() - cpu_s) / took_s - self.loop_use)
            self.recent_calls += weight * (calls() - self.recent_calls)
            engine_use = (engines.busy_s() - engine_s) / took_s
            self.engine_use += weight * LOOP_MEMORY_S / ENGINE_MEMORY_S * (engine_use - self.engine_use)
