"""Calls from the page in Chromium, to the real server with scripted engines."""

import asyncio
import json
import re
from base64 import b64encode
from pathlib import Path

import pytest
from aiohttp import test_utils, web

from tests.server.clients import eventually
from tests.support.engine_server import chat, refusal, speech, tone, transcription
from tests.support.server import running_server
from tests.support.voices import loudness_model
from tests.web.chromium import browsing, expect, hear, record, type_in, until

pytestmark = pytest.mark.browser

STORY = "Once upon a time there was a very long story that nobody ever heard to its end."
MARKUP = "Stop <img src=x onerror=window.hacked=1> and tell me the time."


def typed_server(*overrides):
    """Nothing that the microphone gives counts as speech."""
    return running_server(*overrides, speech_probability=lambda: loudness_model(above_db=10))


def script(server, reply, seconds, hertz):
    server.engines.chat = chat(reply)
    server.engines.speech = speech(tone(seconds, hertz))


def last_prompt(server):
    messages = server.engines.requests_to("chat")[-1].body["messages"]
    return [message["content"] for message in messages if message["role"] != "system"]


@pytest.mark.models
async def test_ask_hear_the_reply_interrupt_and_hear_the_new_reply(tmp_path):
    recording = await record(tmp_path / "user.wav", 1, "Could you tell me a long story, please?", 5)
    async with running_server() as server, browsing(recording) as page:
        server.engines.transcription = transcription("Tell me a story.")
        script(server, STORY, 20, 440)
        await page.goto(server.http_url)
        await page.get_by_role("button", name="Call", exact=True).click()
        await hear(page, 440)
        await expect(page.locator("#state")).to_have_text("Speaking")

        server.engines.transcription = transcription(MARKUP)
        script(server, "It is noon.", 1.5, 880)
        await hear(page, 880)  # the recording has come round again, and spoken over the story
        await expect(page.locator(".assistant:has-text('It is noon.') .stages").first).to_contain_text(
            "endpoint"
        )
        await page.get_by_role("button", name="Hang up").click()

        story = page.locator("li.assistant", has_text="Once").last
        heard, unheard = [await story.locator(part).text_content() for part in (".settled", ".unheard")]
        assert STORY.startswith(f"{heard} {unheard}".strip())
        assert heard in last_prompt(server)
        await expect(page.locator("li.user .words", has_text="Stop").first).to_have_text(MARKUP)
        assert await page.evaluate("[window.hacked, document.images.length]") == [None, 0]
        assert await page.evaluate("tracks.map((track) => track.readyState)") == ["ended"]
        traces = [
            json.loads(line)
            for file in server.traces.glob("*.jsonl")
            for line in file.read_text().splitlines()
        ]
        assert ("interrupted", "reported") in [(t["outcome"], t["first_audio_source"]) for t in traces]


async def test_typing_needs_no_microphone_and_escape_stops_the_reply():
    async with typed_server() as server, browsing(allowed=False) as page:
        script(server, STORY, 20, 440)
        await page.goto(server.http_url)
        await type_in(page, "Tell me a story.")
        await hear(page, 440)
        await page.keyboard.press("Escape")
        await hear(page, 0)
        await expect(page.locator(".unheard")).to_be_visible()
        await expect(page.locator("#notice")).to_be_hidden()

        server.engines.chat = refusal(400, "no such model")
        await type_in(page, "Again.")
        await expect(page.get_by_role("alert")).to_contain_text("That turn failed")

        script(server, "It is noon.", 1.5, 880)
        await type_in(page, "What time is it?")
        await hear(page, 880)
        await expect(page.locator("#notice")).to_be_hidden()


async def test_a_pause_is_silent_and_reported_and_a_flush_drops_late_audio():
    sockets, reports = asyncio.Queue(), asyncio.Queue()

    def stand_in(socket):
        socket.on_message(lambda text: "antiphon.playback" in text and reports.put_nowait(json.loads(text)))
        sockets.put_nowait(socket)

    def send(kind, **fields):
        socket.send(json.dumps({"type": kind, "item_id": "a", **fields}))

    def send_tone(hertz):
        send("response.output_audio.delta", delta=b64encode(tone(20, hertz)).decode())

    async with typed_server() as server, browsing() as page:
        await page.route_web_socket("**/v1/realtime", stand_in)
        await page.goto(server.http_url)
        await type_in(page, "Hello.")
        socket = await sockets.get()
        await expect(page.locator("#state")).to_have_text("Connected")
        send("response.output_item.added", item={"id": "a"})
        send_tone(440)
        await hear(page, 440)
        send("antiphon.pause")
        await hear(page, 0)
        assert 0 < (await reports.get())["played_ms"] < 20_000

        send("antiphon.resume")
        send_tone(880)
        await hear(page, 880)
        async with asyncio.timeout(30):
            while (report := await reports.get())["played_ms"] <= 20_000:
                pass
        assert report["underruns"] == 0

        send("antiphon.flush")
        send_tone(440)
        await hear(page, 0)


async def test_a_call_outlives_its_server_and_keeps_what_was_heard():
    async with browsing() as page:
        async with typed_server() as first:
            script(first, STORY, 20, 440)
            await page.goto(first.http_url)
            await type_in(page, "Tell me a story.")
            await expect(page.locator(".assistant .settled")).to_contain_text("Once")
        await expect(page.locator("#state")).to_have_text("Reconnecting")
        await hear(page, 0)
        heard = await page.locator(".assistant .settled").text_content()
        await type_in(page, "Go on.")
        async with typed_server(f"server.port={first.port}") as second:
            script(second, "The end.", 1.5, 880)
            await hear(page, 880)
            assert last_prompt(second) == ["Tell me a story.", heard, "Go on."]
            assert heard != STORY


async def test_a_socket_that_died_unnoticed_is_replaced():
    sockets = []
    async with typed_server() as server, browsing() as page:
        await page.route_web_socket("**/v1/realtime", lambda socket: sockets.append(socket))  # never answers
        await page.clock.install()
        await page.goto(server.http_url)
        await type_in(page, "Hello.")
        await expect(page.locator("#state")).to_have_text("Connected")
        for _ in range(4):
            await page.clock.fast_forward(5000)
        await expect(page.locator("#state")).to_have_text("Reconnecting")
        await expect(page.locator("#state")).to_have_text("Connected")
        assert len(sockets) == 2


async def test_devices_can_be_chosen_muted_unplugged_and_put_to_sleep():
    async with typed_server() as server, browsing() as page:
        await page.goto(server.http_url)
        await page.get_by_role("button", name="Call", exact=True).click()
        await expect(page.locator("#state")).to_have_text("Listening")
        await page.get_by_role("button", name="Mute").click()
        await page.get_by_role("button", name="Devices").click()
        await page.get_by_label("Microphone").select_option(index=1)
        await page.get_by_label("Loudspeaker").select_option(index=1)
        await until(page, "tracks.length === 2 && ear.context.sinkId")
        assert await page.evaluate("[tracks[0].readyState, tracks[1].enabled]") == ["ended", False]

        await page.evaluate("tracks[1].dispatchEvent(new Event('ended'))")
        await until(page, "tracks[2]?.readyState === 'live'")
        await page.evaluate("""() => {
            navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException("", "NotFoundError"));
            tracks[2].dispatchEvent(new Event("ended"));
            return ear.context.suspend();
        }""")
        await expect(page.get_by_role("alert")).to_contain_text("No microphone")
        script(server, "Still here.", 1.5, 440)
        await type_in(page, "Are you there?")
        await hear(page, 440)


async def test_the_documented_example_works_from_another_origin():
    docs = (Path(__file__).parents[2] / "docs" / "browser.md").read_text("utf-8")
    async with typed_server("server.allowed_origins=http://127.0.0.1:*") as server, browsing() as page:
        example = re.search(r"```html\n(.*?)```", docs, re.DOTALL)[1]

        async def own_page(_):
            html = example.replace("http://127.0.0.1:8765", server.http_url)
            return web.Response(text=html, content_type="text/html")

        app = web.Application()
        app.router.add_get("/", own_page)
        async with test_utils.TestServer(app) as site:
            script(server, "It is noon.", 1.5, 440)
            await page.goto(str(site.make_url("/")))
            server.admission.calls = server.admission.max_calls
            await page.get_by_role("button").click()
            await expect(page.locator("output")).to_contain_text("all the calls it can")
            server.admission.calls = 0
            await page.get_by_role("button").click()
            await hear(page, 440)
            await expect(page.locator("output")).to_have_text("assistant: It is noon.")


async def test_the_page_does_not_call_back_when_the_assistant_hangs_up():
    async with (
        typed_server("call.silence_s=2", "call.silence_goodbye=Goodbye.") as server,
        browsing() as page,
    ):
        await page.goto(server.http_url)
        await type_in(page, "What time is it?")
        await expect(page.locator(".assistant .settled").last).to_have_text("Goodbye.")
        await eventually(lambda: not server.admission.calls)
        await asyncio.sleep(1)  # the first attempt to reconnect would have been made by now
        assert not server.admission.calls
        await expect(page.locator("#call")).to_have_text("Call")
