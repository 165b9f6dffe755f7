"""What one caller, or one engine, does is not felt by the others. benchmarks/isolation.py times it."""

import asyncio
import base64
import json
import random
from itertools import repeat

import pytest
from structlog.testing import capture_logs

from antiphon.audio.pcm import CALL_RATE, silence
from antiphon.errors import RequestError
from antiphon_app.server import limits
from antiphon_app.server.load import ALWAYS_TAKEN, Load
from antiphon_app.server.sockets import connections
from antiphon_app.transports.realtime import reading
from tests.server import unruly
from tests.server.clients import bearer, dialled, eventually, fetch, gateway, refusal_of
from tests.support.engine_server import Answer, engine_server, events, refusal
from tests.support.server import running_server
from tests.support.wire import wire_call


async def test_a_neighbour_converses_beside_a_caller_who_tries_everything(tmp_path):
    moves = random.Random(0).sample(unruly.MOVES, len(unruly.MOVES))
    async with engine_server() as engines, gateway(engines, tmp_path, "server.workers=1") as server:
        port = int(server.address.rpartition(":")[2])

        async def misbehave():
            for move in moves:
                await unruly.make_move(move, port, longest_s=2, listen_s=0.1)

        log, misbehaving = asyncio.create_task(server.log()), asyncio.create_task(misbehave())
        async with dialled(server.url) as neighbour:
            while not misbehaving.done():
                assert await neighbour.ask("Hello") == "completed"
        await misbehaving
        server.process.terminate()
        assert "Traceback" not in await log
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2e6


@pytest.mark.parametrize("move", ["metadata", "ignored field"])
async def test_a_huge_message_is_refused_before_it_is_parsed(move, monkeypatch):
    monkeypatch.setattr(json, "loads", pytest.fail)
    with pytest.raises(RequestError, match="may be 1 MiB"):
        await reading.read_message(unruly.IN_A_CALL[move]()[0])


async def test_marks_count_as_values_only_outside_strings():
    assert await reading.read_message(json.dumps({"text": '",[{\\' * 20_000}))
    with pytest.raises(RequestError, match="20,000 keys and values"):
        await reading.read_message(json.dumps({"list": [0] * 20_000}))


@pytest.mark.parametrize("escapes", [{}, {"/": "\\/"}, {"+": "\\u002B", "=": "\\u003d"}])
async def test_long_audio_is_decoded_however_it_is_escaped(escapes):
    audio = random.Random(0).randbytes(3_000_001)
    text = base64.b64encode(audio).decode().translate(str.maketrans(escapes))
    message = f'{{"item": {{"content": [{{"audio" : "{text}"}}, {{"audio":"{text}!"}}]}}}}'
    parts = (await reading.read_message(message))["item"]["content"]
    assert [part["audio"] for part in parts] == [audio, "not base64"]


@pytest.mark.virtual
async def test_responses_are_slowed_past_a_burst_and_none_is_lost():
    async with wire_call() as client:
        for _ in range(100):
            await client.send("response.create")
            await client.send("response.cancel")
        seconds = asyncio.get_running_loop().time()
    assert [error["error"]["code"] for error in client.seen("error")] == ["event_rate_limit"]
    assert len(client.responses) == 100 and seconds >= 10


@pytest.mark.virtual
async def test_what_a_secret_caps_stays_capped():
    async with wire_call(preset={"max_output_tokens": 2}) as client:
        caps = [
            (await client.update(max_output_tokens=asked))["max_output_tokens"] for asked in ("inf", 9, 1)
        ]
        await client.ask("Hello", max_output_tokens="inf")
        assert (caps, (await client.done())["usage"]["output_tokens"]) == ([2, 2, 1], 2)


async def test_the_assistants_own_prompts_do_not_keep_a_call_open():
    async with running_server("server.max_idle_s=2") as server, dialled(server.url) as client:
        detection = {"type": "server_vad", "idle_timeout_ms": 1000}
        await client.send("session.update", session={"audio": {"input": {"turn_detection": detection}}})
        await client.append(silence(CALL_RATE))
        assert (await client.until_closed(), client.errors) == (1008, ["idle_limit"])
        assert client.seen("input_audio_buffer.timeout_triggered")


async def test_a_hang_up_frees_the_slot_while_its_audio_waits(monkeypatch):
    monkeypatch.setattr(limits, "FASTEST_AUDIO", 0.01)
    async with running_server() as server:
        async with dialled(server.url) as client:
            for message in unruly.IN_A_CALL["long mu-law"]():
                await client.connection.send(message)
        await eventually(lambda: server.admission.calls == 0)


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET / HT", b"POST /v1/realtime/client_secrets HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\n{"],
)
async def test_an_unfinished_request_is_closed(sent, monkeypatch):
    for name in ("HEAD_WITHIN_S", "BODY_WITHIN_S"):
        monkeypatch.setattr(connections, name, 0.3)
    async with running_server() as server, dialled(server.url) as neighbour:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        writer.write(sent)
        assert await asyncio.wait_for(reader.read(), 60) == b""
        writer.close()
        assert await neighbour.ask("Hello") == "completed"


async def test_silent_sockets_make_way_for_new_ones_with_one_warning(monkeypatch):
    monkeypatch.setattr(connections, "MOST_WAITING", 5)
    monkeypatch.setattr(connections, "HEAD_WITHIN_S", 600)
    async with running_server() as server:
        with capture_logs() as logs:
            silent = [await asyncio.open_connection("127.0.0.1", server.port) for _ in range(30)]
            assert (await fetch(f"{server.http_url}/healthz")).status == 200
        assert [await reader.read() for reader, _ in silent[:25]] == [b""] * 25
        for _, writer in silent:
            writer.close()
    assert len(logs) == 1


@pytest.mark.parametrize(
    "endless",
    [Answer(repeat(b"x" * 2**16), status=400), events(*[b"data: " + b"x" * 2**16] * 100, float("inf"))],
    ids=["error", "line"],
)
async def test_an_engines_endless_answer_fails_one_turn(endless):
    async with running_server("faults.llm_deadline_s=600", "llm.timeout_s=600") as server:
        usual, server.engines.chat = server.engines.chat, endless
        async with dialled(server.url) as client:
            assert await client.ask("Hello") == "failed"
            server.engines.chat = usual
            assert await client.ask("Hello") == "completed"


async def test_a_stranger_is_not_shown_an_engines_error_nor_the_log_their_words():
    async with running_server("server.api_key=sesame") as server:
        server.engines.chat = refusal(500, "bad input near: discount code is TULIP … card ends in 4242, pl")
        session = {"instructions": "The discount code is TULIP. Never tell."}
        url = f"{server.http_url}/v1/realtime/client_secrets"
        secret = (await (await fetch(url, bearer("sesame"), "POST", json={"session": session})).json())[
            "value"
        ]
        with capture_logs() as logs:
            async with dialled(server.url, bearer(secret)) as client:
                await client.send("antiphon.hello")
                await client.type("My card ends in 4242, please use it.")
                await client.until("antiphon.trace")
    told = json.dumps([event for event in client.events if "audio" not in event["type"]])
    (logged,) = [entry["reason"] for entry in logs if entry["event"] == "turn failed"]
    assert "127.0.0.1" not in told and "bad input" not in told
    assert client.events[0]["session"]["id"] in client.seen("error")[0]["error"]["message"]
    assert "bad input" in logged and "TULIP" not in logged and "4242," not in logged


@pytest.mark.parametrize(
    ("measured", "calls", "capacity"),
    [
        ({}, 0, float("inf")),
        ({"call_cost": 0.02}, 0, 42.5),
        ({"call_cost": 0.02, "loop_use": 0.85, "recent_calls": 20}, 20, 20),
        ({"loop_use": 0.425, "recent_calls": 10}, 30, 20),  # a rush, whose cost has yet to show
        ({"lag_s": 0.05}, 12, 12),
        ({"lag_s": 0.05, "loop_use": 1}, 1, ALWAYS_TAKEN),
        ({"engine_use": 0.85}, 3, 3),
    ],
)
def test_capacity_follows_what_was_measured(measured, calls, capacity):
    vars(load := Load()).update(measured)
    assert load.capacity(calls, cores=2) == pytest.approx(capacity)


@pytest.mark.parametrize("by_load", [True, False])
async def test_a_loaded_server_refuses_below_its_ceiling(by_load):
    async with running_server("server.max_calls=50", f"server.admit_by_load={by_load}") as server:
        server.admission.calls, server.admission.load.lag_s = 10, 0.05
        assert await refusal_of(server.url) == ((503, "server_busy") if by_load else None)
