"""A caller with a microphone and a loudspeaker, wired straight to a session. Meant for virtual time."""

import asyncio
import itertools
from contextlib import asynccontextmanager

import numpy as np

from antiphon import events
from antiphon.audio.pcm import CALL_RATE
from antiphon.call.session import Session
from antiphon.config import load_settings
from antiphon.engines.asr.guard import GuardedAsr
from antiphon.engines.loader import Engines
from antiphon.ids import new_id
from antiphon.messages import Message
from tests.support.fakes import FakeAsr, FakeLlm, FakeTts
from tests.support.voices import loudness_model

PACKET = CALL_RATE // 50


class Caller:
    def __init__(self, engines, settings, asr, seconds, traces):
        self.asr, self.llm, self.tts = asr, engines.llm, engines.tts
        self.session = Session(engines, settings, traces, lambda: self.round_trip_s)
        self.round_trip_s = None
        self.log = []  # (time, event)
        self.microphone = np.random.default_rng(0).normal(0, 3e-4, seconds * CALL_RATE).astype(np.float32)
        self.loudspeaker = np.zeros_like(self.microphone)
        self.echo = None  # from a sample position to what leaks into that packet
        self.delay = lambda: 0.0  # of the next packet, in either direction
        self.gaps = []  # (time, seconds) for which a reply ran dry without having been paused
        self._cursor, self._playing = 0, None
        self._loop = asyncio.get_running_loop()
        self._opened = self._loop.time()

    @property
    def now(self):
        return self._loop.time() - self._opened

    def seen(self, kind):
        return [event for _, event in self.log if isinstance(event, kind)]

    def time_of(self, kind, index=0):
        return [time for time, event in self.log if isinstance(event, kind)][index]

    @property
    def playing(self):
        """The id of the latest item of a reply."""
        return next((event.item_id for event in reversed(self.seen(events.ItemStarted))), "none")

    @property
    def traces(self):
        return [event.record for event in self.seen(events.TurnTraced)]

    @property
    def outcomes(self):
        return [trace["outcome"] for trace in self.traces]

    @property
    def transcripts(self):
        return [event.text for event in self.seen(events.FinalTranscript)]

    def audible(self, start=0.0, end=None):
        """The times between `start` and `end` at which the loudspeaker made a sound."""
        part = self.loudspeaker[round(start * CALL_RATE) : round((end or self.now) * CALL_RATE)]
        return start + np.flatnonzero(np.abs(part) > 0.01) / CALL_RATE

    def start_playing(self, audio):
        at = round(self.now * CALL_RATE)
        self.microphone[at : at + len(audio)] += audio

    async def play(self, audio):
        """Returns when it has been said, with that time."""
        self.start_playing(audio)
        await asyncio.sleep(len(audio) / CALL_RATE)
        return self.now

    async def say(self, text, seconds=None, level_db=-20):
        return await self.play(self.asr.voice(text, seconds or 0.25 * len(text.split()), level_db))

    def type(self, text):
        self.session.add_message(Message("user", text), new_id("item"))
        self.session.reply()

    async def until(self, kind, count=1, patience=30):
        async with asyncio.timeout(patience):
            while len(self.seen(kind)) < count:  # noqa: ASYNC110
                await asyncio.sleep(0.005)

    async def hear_reply_for(self, seconds):
        """Waits until the next reply has been playing for that long."""
        await self.until(events.ReplyAudio, len(self.seen(events.ReplyAudio)) + 1)
        await asyncio.sleep(seconds)

    async def settle(self):
        await asyncio.sleep(0.2)
        async with asyncio.timeout(120):
            while not self.session.is_idle:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        await asyncio.sleep(0.1)

    async def _capture(self):
        for at in itertools.count(0, PACKET):
            await asyncio.sleep((at + PACKET) / CALL_RATE + self.delay() - self.now)
            packet = self.microphone[at : at + PACKET]
            await self.session.hear(packet + self.echo(at) if self.echo else packet)

    async def _listen(self):
        arrival = 0.0
        async for event in self.session:
            self.log.append((self.now, event))
            arrival = max(arrival, self.now + self.delay())
            now = round(arrival * CALL_RATE)
            if isinstance(event, events.ReplyAudio):
                if self._playing == event.item_id and now > self._cursor + 24:
                    self.gaps.append((arrival, (now - self._cursor) / CALL_RATE))
                at, self._playing = max(now, self._cursor), event.item_id
                self.loudspeaker[at : at + len(event.samples)] = event.samples
                self._cursor = at + len(event.samples)
            elif isinstance(event, events.ReplyResumed):
                self._playing = None
            elif isinstance(event, events.SpeechStarted):
                self.loudspeaker[now:], self._cursor = 0, now


@asynccontextmanager
async def call(
    *overrides,
    asr=None,
    llm=None,
    tts=None,
    turn_model=None,
    seconds=90,
    microphone=True,
    traces=None,
    speech_probability=loudness_model,
    **engine_fields,
):
    asr = asr or FakeAsr()
    engines = Engines(
        GuardedAsr(asr), llm or FakeLlm(), tts or FakeTts(), speech_probability, turn_model, **engine_fields
    )
    caller = Caller(
        engines, load_settings(overrides=["asr.partials=false", *overrides], environ={}), asr, seconds, traces
    )
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(caller._listen())
        capturing = tasks.create_task(caller._capture() if microphone else asyncio.sleep(0))
        try:
            yield caller
        finally:
            capturing.cancel()
            await caller.session.close()
