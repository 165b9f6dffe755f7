"""The package's simulated caller on a call with scripted engines, with short ways to act and to look.

It is meant for virtual time. The settings and the layers around the engines are those that ship.
"""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import numpy as np

from antiphon import events
from antiphon.audio.pcm import CALL_RATE
from antiphon.call.session import Session
from antiphon.config import load_settings
from antiphon.engines.capabilities import VoiceTraits, embedded
from antiphon.engines.loader import OwnEngines, open_engines
from antiphon.engines.runtime.opening import Opened
from antiphon.ids import new_id
from antiphon.messages import Message
from antiphon.transport.protocol import TransportCapabilities
from antiphon_app.simulate.caller import LoopbackCaller
from tests.support.fakes import FakeAsr, FakeLlm, FakeTts
from tests.support.voices import loudness_model

PAUSES_AND_REPORTS = TransportCapabilities(1.0, can_pause=True, reports_playback=True, carries_events=True)


@asynccontextmanager
async def scripted_engines(
    settings,
    asr,
    llm,
    tts,
    turn_model=None,
    speech_probability=loudness_model,
    asr_capabilities=None,
    calls_tools=True,
    speculates=True,
    voice_traits=None,
    **engine_fields,
):
    """The engines stand in for embedded ones, unless they are said to be otherwise or a server is set."""
    own = OwnEngines(
        Opened(asr, "asr", "cpu", asr_capabilities or embedded()),
        Opened(
            llm,
            "llm",
            "cpu",
            embedded(calls_tools=calls_tools, speculates=speculates, prefills=hasattr(llm, "prefill")),
        ),
        Opened(tts, "tts", "cpu", embedded(voice=voice_traits or VoiceTraits())),
        turn_model,
        speech_probability,
    )
    named = {stage: None for stage in ("asr", "tts") if settings.engine_of(stage).provider.needs_url}
    async with open_engines(settings, replace(own, **named)) as engines:
        if isinstance(tts, FakeTts):
            tts.texts.clear()  # of the phrases that were cached at start-up
        yield replace(engines, **engine_fields)


def settings_with(*overrides):
    return load_settings(overrides=["turn.model=", *overrides], environ={})


class Script:
    """Times are in seconds since the call opened."""

    def __init__(self, simulated, asr, llm, tts):
        self.asr, self.llm, self.tts = asr, llm, tts
        self.session, self.transport, self.seen = simulated.session, simulated.transport, simulated.seen
        self.microphone = simulated.microphone
        self._simulated = simulated
        self._opened = simulated.microphone.opened_at

    @property
    def now(self):
        return self._simulated.now() - self._opened

    @property
    def log(self):
        return [(time - self._opened, event) for time, event in self._simulated.log]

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

    @property
    def gaps(self):
        """The seconds for which a reply ran dry, each time that it did without having been paused."""
        return [gap for reply in self._simulated.loudspeaker.replies for gap in reply.gaps]

    def played(self, at, length):
        return self._simulated.loudspeaker.sound(self._opened + at / CALL_RATE, length)

    def audible(self, start=0.0, end=None):
        """The times between `start` and `end` at which the loudspeaker made a sound."""
        part = self.played(start * CALL_RATE, round(((end or self.now) - start) * CALL_RATE))
        return start + np.flatnonzero(np.abs(part) > 0.01) / CALL_RATE

    def delay_packets(self, delay):
        """`delay` gives the seconds that the next packet takes, in either direction."""
        self._simulated.delay = self.microphone.delay = delay

    def start_playing(self, audio):
        self.microphone.say(audio)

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
            await self._simulated.until(lambda: len(self.seen(kind)) >= count)

    async def hear_reply_for(self, seconds):
        """Waits until the next reply has been playing for that long."""
        await self.until(events.ReplyAudio, len(self.seen(events.ReplyAudio)) + 1)
        await asyncio.sleep(seconds)

    async def settle(self):
        await asyncio.sleep(0.2)
        async with asyncio.timeout(120):
            await self._simulated.until(lambda: self.session.is_idle)
        await asyncio.sleep(0.1)


@asynccontextmanager
async def call(
    *overrides, asr=None, llm=None, tts=None, microphone=True, traces=None, program=None, **options
):
    settings, fakes = settings_with(*overrides), (asr or FakeAsr(), llm or FakeLlm(), tts or FakeTts())
    async with scripted_engines(settings, *fakes, **options) as engines:
        simulated = LoopbackCaller(lambda transport: Session(engines, settings, transport, traces), hiss=True)
        if program:
            program.attach(simulated.session, settings.call, {})
        async with simulated.calling(microphone):
            yield Script(simulated, *fakes)
