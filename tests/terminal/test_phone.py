"""Whole calls: fake devices, the real client and view, and the real server with scripted engines."""

import asyncio
import json
import socket
import threading
from contextlib import asynccontextmanager

import numpy as np
import pytest
from pydantic import SecretStr
from websockets.asyncio.server import serve

from antiphon.audio.pcm import CALL_RATE, to_wav
from antiphon_app.terminal import watchdog
from antiphon_app.terminal.call import State
from antiphon_app.terminal.dialling import call_url, dial
from antiphon_app.terminal.errors import CallError, DeviceError
from antiphon_app.terminal.phone import Phone
from antiphon_app.terminal.sound.hardware import choose_hardware
from antiphon_app.terminal.view import LiveView
from tests.support.engine_server import chat, speech, tone
from tests.support.server import running_server
from tests.support.voices import hum, loudness_model
from tests.terminal.fakes import FakeLibrary, until


@asynccontextmanager
async def calling(url, library=None):
    phone = Phone(choose_hardware(library or FakeLibrary(), None, None), call_url(url), None)
    await asyncio.to_thread(phone.__enter__)
    try:
        yield phone
    finally:
        await asyncio.to_thread(phone.__exit__)


def entries(phone):
    return list(phone.call.transcript.entries.copy().values())


def answered(phone):
    return [entry for entry in entries(phone) if entry.stages]


async def traces(server):
    await until(lambda: any(file.stat().st_size for file in server.traces.glob("*.jsonl")))
    return [
        json.loads(line) for file in server.traces.glob("*.jsonl") for line in file.read_text().splitlines()
    ]


async def test_a_22_khz_voice_plays_without_clicks_on_a_device_that_takes_only_48_khz():
    voice = to_wav(0.3 * np.sin(2 * np.pi * 440 * np.arange(22_050) / 22_050), 22_050)
    chunks = [voice[at : at + 1001] for at in range(0, len(voice), 1001)]
    library = FakeLibrary()
    async with (
        running_server(speech_probability=loudness_model) as server,
        calling(server.url, library) as phone,
    ):
        server.engines.speech = speech(*chunks, content_type="audio/wav")
        library.say(hum(0.5, rate=CALL_RATE))
        await until(lambda: answered(phone))
        (record,) = await traces(server)
    left, right = library.played().T
    loud = np.flatnonzero(np.abs(left) > 0.1)
    body = left[loud[0] + 1000 : loud[-1] - 1000]
    # Three samples of a pure tone obey this exactly, and a click or a wrong rate breaks it.
    clicks = np.abs(body[2:] + body[:-2] - 2 * np.cos(2 * np.pi * 440 / 48_000) * body[1:-1]) > 0.002
    assert len(body) > 40_000 and np.array_equal(left, right)
    assert clicks.sum() <= 4 * record["metrics"]["client_underruns"]  # a starved test machine may cause one
    assert record["first_audio_source"] == "reported"
    assert [entry.parts[0] for entry in entries(phone)] == ["What time is it?", "It is noon."]


async def test_every_key_works_and_markup_is_shown_as_text():
    library = FakeLibrary()
    async with (
        running_server(speech_probability=loudness_model) as server,
        calling(server.url, library) as phone,
    ):
        server.engines.chat = [chat("Use [red]this[/] one."), chat("Noon.")]
        server.engines.speech = [speech(tone(4)), speech(tone(0.3))]
        view = LiveView(phone, "[bold]there", threading.Event())

        async def press(*keys):
            for key in keys:  # the pilot would wait for the process to go idle, which a call never does
                view.simulate_key(key)
                await asyncio.sleep(0.05)

        def screen():
            rows = range(view.size.height)
            lines = (view.screen.get_widget_at(4, row) for row in rows)
            return "\n".join(w.render_line(row - area.y).text for row, (w, area) in enumerate(lines))

        async with view.run_test():
            await press("t")
            await until(lambda: view.focused is view.query_one("Input"))
            await press(*"[/q]m", "enter")
            await until(lambda: phone.call.state is State.SPEAKING and library.played().any())
            await press("i")
            await until(lambda: "interrupted" in screen())
            assert "[/q]m" in screen() and "[bold]there" in screen()
            await press("m")
            await until(lambda: "Muted" in screen())
            await press("space")
            await until(lambda: "Space to send" in screen())
            library.say(hum(0.3, rate=CALL_RATE))
            await asyncio.sleep(0.5)
            await press("space")
            await until(lambda: "What time is it?" in screen() and "Space to talk" in screen())
            await press("p")
            await until(lambda: not phone.call.push_to_talk)
            await press("q")
        assert view.return_code == 0
        assert (await traces(server))[0]["outcome"] == "cancelled"


@pytest.mark.parametrize(("direction", "noun"), [("input", "microphone"), ("output", "loudspeaker")])
async def test_an_unplugged_device_ends_the_call_and_the_trace_is_written(monkeypatch, direction, noun):
    monkeypatch.setattr(watchdog, "DEAD_AFTER_TICKS", 8)
    library = FakeLibrary()
    async with running_server() as server:
        server.engines.speech = speech(tone(4))
        with pytest.raises(DeviceError, match=f"the {noun} 'Desk {noun}' has stopped"):
            async with calling(server.url, library) as phone:
                phone.do(phone.call.say, "Hello")
                await until(lambda: library.played().any())
                library.streams[direction].stopped.set()
                await until(lambda: phone.has_ended)
        assert [record["outcome"] for record in await traces(server)] == ["hung_up"]
    assert all(stream.stopped.is_set() for stream in library.streams.values())


@pytest.mark.parametrize("message", ["hello", "[]", '{"type": "response.output_audio.delta"}'])
async def test_another_kind_of_server_gets_one_line(message):
    async def greet(connection):
        await connection.send(message)
        await connection.wait_closed()

    async with serve(greet, "127.0.0.1", 0) as server:
        with pytest.raises(CallError, match="does not speak"):
            async with calling(f"127.0.0.1:{server.sockets[0].getsockname()[1]}") as phone:
                await until(lambda: phone.has_ended)


async def test_each_refusal_has_its_own_line():
    async def refusal(url, key):
        with pytest.raises(CallError) as caught:
            await dial(call_url(url), key and SecretStr(key))
        assert "sesame" not in str(caught.value)
        return str(caught.value)

    async with running_server("server.api_key=sesame", "server.max_calls=1") as server:
        assert "needs a key" in await refusal(server.url, None)
        assert "refused the key" in await refusal(f"{server.url}?key=sesame", "not-sesame")
        assert "header cannot carry" in await refusal(server.url, "ses\name")
        assert "check that --url" in await refusal(f"{server.http_url}/elsewhere", "sesame")
        assert "wss://" in await refusal(server.url.replace("ws:", "wss:"), "sesame")
        async with await dial(call_url(server.http_url), SecretStr("sesame")):
            assert "is busy" in await refusal(server.url, "sesame")
        server.admission.runtime = None
        assert "still loading" in await refusal(server.url, "sesame")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "cannot be reached" in await refusal(
            f"ws://me:sesame@127.0.0.1:{unused.getsockname()[1]}", None
        )


@pytest.mark.parametrize("text", ["ftp://host", "ws://", "host:port", "ws://[", "ws://host:99999"])
def test_a_malformed_url_is_refused_with_an_example(text):
    with pytest.raises(CallError, match="such as ws://"):
        call_url(text)
