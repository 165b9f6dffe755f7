"""Calls that share a server, over real sockets."""

import asyncio
import gc
import os
import random
import threading
import time
import weakref
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from antiphon.audio.pcm import CALL_RATE, from_pcm16
from antiphon.call.session import Session
from antiphon.config import load_settings
from antiphon.engines.capabilities import Capabilities
from antiphon.engines.protocols import Transcript
from antiphon.engines.runtime.scheduler import Scheduler, cpu_quota
from antiphon_app.server.admission import Admission, default_max_calls
from tests.server.clients import AUDIO, dialled, eventually, refusal_of, utterance
from tests.support.engine_server import STALL, chat, speech, tone
from tests.support.fakes import FakeAsr
from tests.support.server import running_server
from tests.support.voices import loudness_model

TRANSCRIBED = "conversation.item.input_audio_transcription.completed"


def listening_server(*overrides):
    return running_server("server.max_calls=8", *overrides, speech_probability=loudness_model)


def use_asr(server, asr):
    runtime, asr.capabilities = server.admission.runtime, Capabilities()
    server.admission.runtime = replace(runtime, engines=replace(runtime.engines, asr=asr))


def pitches(pcm):
    tenths = from_pcm16(pcm[: len(pcm) // 4800 * 4800]).reshape(-1, CALL_RATE // 10)
    return set(np.abs(np.fft.rfft(tenths)).argmax(axis=1) * 10)


async def test_eight_callers_each_hear_their_own_tone_and_one_interrupts_only_its_own():
    tones = range(300, 1100, 100)
    async with listening_server() as server, AsyncExitStack() as stack:

        def answer(request):
            hertz = request.body["messages"][-1]["content"]
            return chat(f"Tone{'s' * (int(hertz) // 100)} now. ", *[" And", STALL] * (hertz == "300"))

        server.engines.chat = answer
        server.engines.speech = lambda request: speech(tone(1, 100 * request.body["input"].count("s")))
        clients = [await stack.enter_async_context(dialled(server.url)) for _ in tones]
        for client, hertz in zip(clients, tones, strict=True):
            await client.type(str(hertz))
        while len(clients[0].audio) < len(tone(0.1)):
            await clients[0].until(AUDIO)
        await clients[0].append(utterance()[:CALL_RATE])
        await asyncio.gather(*(client.until("response.done") for client in clients))
    assert [pitches(client.audio) for client in clients] == [{hertz} for hertz in tones]
    assert [client.statuses for client in clients] == [["cancelled"]] + [["completed"]] * 7
    assert {len(client.audio) for client in clients[1:]} == {len(tone(1))}


async def test_a_listener_does_not_run_dry_while_seven_more_block_the_recogniser_and_a_ninth_is_refused():
    class BlockingAsr:
        async def transcribe(self, audio, prefix=""):
            await scheduler.run(lambda: time.sleep(0.5))
            return Transcript("What time is it?")

    async with listening_server("asr.partials=false") as server, AsyncExitStack() as stack:
        scheduler = stack.enter_context(closing(Scheduler(2)))
        use_asr(server, BlockingAsr())
        server.engines.chat = [chat("A story that is long enough to last for two seconds."), chat("Noon.")]
        server.engines.speech = [speech(tone(2)), speech(tone(0.2))]
        listener = await stack.enter_async_context(dialled(server.url))
        await listener.send("antiphon.hello")  # for its trace, and a lead that a busy test machine can keep
        await listener.type("Tell me a story.")
        await listener.until(AUDIO)
        others = [await stack.enter_async_context(dialled(server.url)) for _ in range(7)]
        for other in others:
            await other.append(utterance(0.5))
        assert await refusal_of(server.url) == (503, "server_busy")
        trace = (await listener.until("antiphon.trace"))["trace"]
        await asyncio.gather(*(other.until("response.done") for other in others))
    assert (trace["outcome"], trace["metrics"]["underruns"]) == ("completed", 0)
    assert [other.statuses for other in others] == [["completed"]] * 7
    assert len(server.engines.requests_to("chat")) == 8  # and so no call warmed an engine of its own


async def test_a_minute_of_audio_at_once_loses_no_word_and_takes_turns_with_its_neighbour():
    asr = FakeAsr(delay=0)
    phrases = ["what time is it?", "who are you?", "where is it?"]
    spoken = [np.pad(asr.voice(text, 1.2), (0, round(18.8 * CALL_RATE))) for text in phrases]
    async with listening_server() as server, dialled(server.url) as neighbour:
        use_asr(server, asr)
        async with dialled(server.url) as hasty:
            await hasty.append(np.concatenate(spoken))
            await hasty.send("input_audio_buffer.clear")
            burst = asyncio.create_task(hasty.until("input_audio_buffer.cleared"))
            await eventually(lambda: hasty.seen("input_audio_buffer.speech_started"))
            await neighbour.send("session.update", session={})
            await neighbour.until("session.updated")
            assert not burst.done()
            await burst
    assert ([event["transcript"] for event in hasty.seen(TRANSCRIBED)], hasty.errors) == (phrases, [])


async def test_a_code_word_given_in_one_call_is_unknown_in_the_other_while_both_speak():
    asr = FakeAsr(delay=0)
    said = ["the word is pelican.", "what is the word?"]
    voices = [np.pad(asr.voice(text, 1.2), (0, 3 * CALL_RATE)).reshape(-1, 480) for text in said]
    async with listening_server() as server:
        use_asr(server, asr)
        async with dialled(server.url) as one, dialled(server.url) as other:
            for packets in zip(*voices, strict=True):
                await asyncio.gather(one.append(packets[0]), other.append(packets[1]))
            await asyncio.gather(one.until("response.done"), other.until("response.done"))
            await other.ask("Well?")
    assert [client.seen(TRANSCRIBED)[0]["transcript"] for client in (one, other)] == said
    history = [message["content"] for message in server.engines.requests_to("chat")[-1].body["messages"][1:]]
    assert history == ["what is the word?", "It is noon.", "Well?"]


async def test_threads_and_max_calls_follow_a_quota_of_two_cpus_on_a_host_of_64(monkeypatch, tmp_path):
    (tmp_path / "cpu.max").write_text("200000 100000")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cpu_quota, "__defaults__", (tmp_path,))
    settings, before = load_settings(environ={}), set(threading.enumerate())
    with closing(Scheduler()):
        assert len(set(threading.enumerate()) - before) == 2
    assert Admission(settings).max_calls == default_max_calls(True, 2) < default_max_calls(True, 64)


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="counts descriptors through /proc")
async def test_five_hundred_calls_dropped_in_every_way_leave_nothing_behind(monkeypatch):
    sessions, chance, begin = weakref.WeakSet(), random.Random(0), Session.__init__

    def counted(session, *arguments, **options):
        sessions.add(session)
        begin(session, *arguments, **options)

    async def drop(times):
        for _ in range(times):
            async with dialled(server.url) as client:
                if (how := chance.random()) < 0.1:
                    await client.type("Tell me a story.")
                    await client.until(AUDIO)
                elif how < 0.2:
                    await client.append(utterance()[: CALL_RATE // 4])
                if chance.random() < 0.5:
                    client.connection.transport.abort()

    def is_at_baseline():
        gc.collect()
        spare = 5  # for what is opened once or pooled, such as the trace file and an engine's connections
        return not sessions and all(now <= then + spare for now, then in zip(in_use(), baseline, strict=True))

    def in_use():
        return len(asyncio.all_tasks()), threading.active_count(), len(list(Path("/proc/self/fd").iterdir()))

    monkeypatch.setattr(Session, "__init__", counted)
    async with listening_server("server.max_calls=500", "asr.partials=false") as server:
        server.engines.chat = chat("A long story. ", "And", STALL)
        baseline = in_use()
        await drop(500)
        await eventually(is_at_baseline)
        assert server.admission.calls == 0
