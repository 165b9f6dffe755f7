"""Each limit ends or slows one call, and says which it was."""

import math
import random
import socket

import pytest

from antiphon.audio.pcm import CALL_RATE, silence
from antiphon.settings import ServerSettings
from antiphon_app.server import limits
from antiphon_app.server.limits import FASTEST_AUDIO, LONGEST_BURST_S, AudioRate, Deadlines
from antiphon_app.transports.realtime import outbox
from tests.exports.test_prometheus import samples
from tests.server.clients import dialled, eventually, fetch
from tests.support.engine_server import chat, speech, tone
from tests.support.server import running_server


def ending(turns, closes_at=math.inf, max_call_s=None, **settings):
    """When, and why, a call ends that has a turn during each (start, end)."""
    deadlines = Deadlines(ServerSettings(**settings), max_call_s, 0)
    for now in (tick / 10 for tick in range(10_000)):
        if any(start <= now <= end for start, end in turns):
            deadlines.mark_active(now, for_caller=True)
        if limit := deadlines.passed(now, closes_at):
            return pytest.approx(now, abs=0.15), limit.code
    return None


def test_when_a_call_ends():
    assert ending([(5, 20)], max_idle_s=10) == (30, "idle_limit")
    assert ending([], max_idle_s=0, max_call_s=0) is None
    assert ending([], max_call_s=60) == (60, "call_length_limit")
    assert ending([(55, 62)], max_call_s=60) == (62.3, "call_length_limit")
    assert ending([(55, 99)], max_call_s=60) == (65, "call_length_limit")
    assert ending([(10, 20)], closes_at=100) == (85, "server_stopping")
    assert ending([(80, 90), (90.2, 95)], closes_at=100) == (95.3, "server_stopping")
    assert ending([(80, 200)], closes_at=100) == (100, "server_stopping")


def test_a_client_secret_can_shorten_a_call_but_not_lengthen_it():
    for servers, secrets in ((10, 20), (20, 10), (0, 10)):
        deadlines = Deadlines(ServerSettings(max_call_s=servers), secrets, 0)
        assert [deadlines.passed(now, math.inf) for now in (9, 10)] == [None, limits.TOO_LONG]


@pytest.mark.parametrize("seed", range(5))
def test_real_use_is_never_slowed_and_a_flood_is_held_to_the_rate(seed):
    chance, rate, now = random.Random(seed), AudioRate(0), 0
    assert rate.wait_s(now, 15 * 2**20 / 64_000, 15 * 2**20) == 0
    for _ in range(2000):
        seconds = chance.choice([0.02, 0.02, 0.1, 60])  # the last is the backlog after a stall
        now += seconds
        assert rate.wait_s(now, seconds, round(seconds * 64_000) + 60) == 0
    start, sent_s = now, 0
    for _ in range(2000):
        sent_s += (seconds := chance.uniform(0, 10))
        now += (
            rate.wait_s(now, seconds, 0) if chance.random() < 0.5 else rate.wait_s(now, 0, seconds * 64_000)
        )
        assert sent_s <= LONGEST_BURST_S + FASTEST_AUDIO * (now - start) + 1e-6


async def test_an_open_microphone_does_not_keep_a_call_from_being_idle():
    async with running_server("server.max_idle_s=0.3") as server, dialled(server.url) as client:
        await client.append(silence(CALL_RATE))
        assert (await client.until_closed(), client.errors) == (1008, ["idle_limit"])
        metrics = samples(await (await fetch(f"{server.http_url}/metrics")).text())
    assert metrics["antiphon_limits_reached_total", "idle_limit"] == 1


async def test_a_reply_that_outlasts_the_call_is_ended_and_traced_before_the_error(monkeypatch):
    monkeypatch.setattr(limits, "LAST_REPLY_S", 0)
    async with running_server("server.max_call_s=1.5") as server, dialled(server.url) as client:
        server.engines.chat, server.engines.speech = chat("A long story. " * 50), speech(tone(1))
        await client.send("antiphon.hello")
        await client.type("Tell me a story.")
        assert (await client.until_closed(), client.errors) == (1008, ["call_length_limit"])
    assert (client.statuses, client.events[-1]["type"]) == (["cancelled"], "error")
    assert client.seen("antiphon.trace")[0]["trace"]["outcome"] == "hung_up"


async def test_a_message_too_large_is_ignored_and_audio_too_fast_is_slowed(monkeypatch):
    async with running_server() as server:
        async with dialled(server.url) as client:
            await client.send("input_audio_buffer.append", audio="A" * limits.LONGEST_MESSAGE)
            assert (await client.ask("Hello"), client.errors) == ("completed", ["message_too_large"])
        monkeypatch.setattr(limits, "LONGEST_BURST_S", 1)
        async with dialled(server.url) as client:
            for _ in range(2):
                await client.append(silence(2 * CALL_RATE))
            assert (await client.ask("Hello"), client.errors) == ("completed", ["audio_rate_limit"])


async def flood_unread(client, server):
    """Each update is answered with the whole session."""
    client.connection.transport.pause_reading()
    await client.send("session.update", session={"instructions": "x" * 100_000})
    for _ in range(200):
        await client.send("session.update", session={})
    await eventually(lambda: server.admission.limits_reached["output_limit"])


def narrow_socket(port):
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    narrow.connect(("127.0.0.1", port))
    return narrow


async def test_a_client_that_does_not_read_is_told_why_it_was_dropped_if_it_ever_reads_again():
    async with (
        running_server() as server,
        dialled(server.url, sock=narrow_socket(server.port)) as slow,
        dialled(server.url) as neighbour,
    ):
        await flood_unread(slow, server)
        slow.connection.transport.resume_reading()
        assert (await slow.until_closed(), slow.errors) == (1008, ["output_limit"])
        assert await neighbour.ask("Hello") == "completed"


async def test_a_client_that_never_reads_again_gives_up_its_line(monkeypatch):
    monkeypatch.setattr(outbox, "FAREWELL_S", 0.1)
    async with running_server() as server, dialled(server.url, sock=narrow_socket(server.port)) as stuck:
        await flood_unread(stuck, server)
        await eventually(lambda: server.admission.calls == 0)
        stuck.connection.transport.abort()
