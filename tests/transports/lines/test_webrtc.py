"""WebRTC, from aiortc, from OpenAI's SDKs and from the call page."""

import asyncio
import os
import re

import pytest
from openai import AsyncOpenAI

from antiphon import TurnTraced
from antiphon.audio.pcm import CALL_RATE
from antiphon_app.transports.webrtc import transport
from tests.server.clients import bearer, dialled, eventually, fetch, gateway, refusal_of
from tests.support.engine_server import chat, engine_server, speech, tone, tool_call, transcription
from tests.support.programs import missing, needed, running
from tests.support.server import running_server
from tests.support.voices import hum
from tests.transports.lines.phones import WebRtcPhone, free_udp_port, post_offer
from tests.transports.lines.serving import calling, switchboard
from tests.web.chromium import browsing, expect, hear, record, type_in, until

AGENTS_SDK = os.environ.get("TEST_AGENTS_SDK")
NO_PARAMETERS = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
TOOLS = [{"type": "function", "name": "clock", "description": "Time.", "parameters": NO_PARAMETERS}]
STORY = "Once upon a time there was a very long story that nobody ever heard to its end."


async def mint(http_url, **session):
    url = f"{http_url}/v1/realtime/client_secrets"
    return (await (await fetch(url, bearer("sesame"), "POST", json={"session": session})).json())["value"]


async def test_the_python_sdk_opens_a_call_with_a_session_and_hangs_it_up():
    async with (
        switchboard("server.api_key=sesame") as server,
        AsyncOpenAI(api_key="sesame", base_url=f"{server.http_url}/v1") as sdk,
    ):

        async def post(_, sdp):
            answer = await sdk.realtime.calls.create(
                sdp=sdp, session={"type": "realtime", "instructions": "Be kind."}
            )
            return answer.text, answer.response.headers["Location"]

        async with calling(server, "webrtc", post=post) as phone:
            phone.microphone.say(hum(0.8, rate=CALL_RATE))
            await eventually(lambda: phone.seen("output_audio_buffer.stopped"))
            await sdk.realtime.calls.hangup(phone.location.rpartition("/")[2])
            await asyncio.wait_for(phone.is_over.wait(), 60)
    kinds = [
        event["type"] for event in phone.events if event["type"].startswith(("output_audio", "response.done"))
    ]
    assert kinds == ["output_audio_buffer.started", "response.done", "output_audio_buffer.stopped"]
    assert phone.events[0]["session"]["instructions"] == "Be kind." and not phone.seen(
        "response.output_audio.delta"
    )
    assert set(re.findall(r"udp \d+ (\S+)", phone.answer)) == {"127.0.0.1"} and "a=msid:" in phone.answer


async def test_the_keys_holder_steers_a_secrets_call_from_any_worker(tmp_path):
    async with (
        engine_server() as engines,
        gateway(engines, tmp_path, "server.workers=2", "server.api_key=sesame") as server,
    ):
        secret, port = (
            await mint(f"http://{server.address}", instructions="Hidden."),
            server.address.rpartition(":")[2],
        )
        async with WebRtcPhone().calling(
            port, lambda port, sdp: post_offer(port, sdp, bearer(secret))
        ) as phone:
            url = f"{server.url}?call_id={phone.location.rpartition('/')[2]}"
            assert await refusal_of(url, bearer(secret)) == (401, "invalid_api_key")
            assert (await refusal_of(f"{url}0", bearer("sesame")))[0] == 404
            async with dialled(url, bearer("sesame")) as sideband:
                assert sideband.events[0]["session"]["instructions"] == "Hidden."
                await sideband.send("session.update", session={"instructions": "Changed."})
                assert await sideband.ask("Hello") == "completed"
                await phone.hears()
                hangup = f"http://{server.address}{phone.location}/hangup"
                assert [(await fetch(hangup, bearer(key), "POST")).status for key in (secret, "sesame")] == [
                    401,
                    200,
                ]
                assert await sideband.until_closed() == 1000
    assert engines.requests_to("chat")[-1].body["messages"][0]["content"] == "Changed."
    assert not re.search("Hidden|Changed", str(phone.events))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda _: "",
        lambda _: "hello",
        lambda sdp: re.sub("opus|PCM.", "AMR", sdp),
        lambda sdp: re.sub("a=fingerprint.*\n", "", sdp),
        lambda sdp: sdp[:200],
    ],
    ids=["empty", "text", "codec", "fingerprint", "cut off"],
)
async def test_a_bad_offer_is_refused_and_frees_its_slot(spoil):
    async with switchboard() as server:
        with pytest.raises(AssertionError, match="invalid_offer"):
            async with calling(server, "webrtc", post=lambda port, sdp: post_offer(port, spoil(sdp))):
                pass
        assert server.admission.calls == 0


async def test_a_peer_that_never_connects_frees_its_slot(monkeypatch):
    monkeypatch.setattr(transport, "CONNECT_WITHIN_S", 0.5)

    async def post_and_vanish(port, sdp):
        await post_offer(port, sdp)
        raise ConnectionAbortedError

    async with switchboard() as server:
        with pytest.raises(ConnectionAbortedError):
            async with calling(server, "webrtc", post=post_and_vanish):
                pass
        await eventually(lambda: server.admission.calls == 0)
    assert not server.told


async def test_a_call_goes_through_a_turn_relay(tmp_path):
    port = free_udp_port()
    options = f"-n -L 127.0.0.1 -E 127.0.0.1 -p {port} -a -u user:pass -r test --allow-loopback-peers"
    options += " --no-cli --no-tls --no-dtls"
    given = (f"webrtc.turn=turn:127.0.0.1:{port}", "webrtc.turn_username=user", "webrtc.turn_password=pass")

    async with (
        running(
            needed("turnserver"),
            *options.split(),
            "-l",
            "stdout",
            f"--pidfile={tmp_path}/pid",
            f"--db={tmp_path}/db",
        ),
        switchboard(*given) as server,
        calling(server, "webrtc", only_relayed=True) as phone,
    ):
        phone.microphone.say(hum(0.8, rate=CALL_RATE))
        await phone.hears()
        (pair,) = phone.peer.sctp.transport.transport._connection._nominated.values()
    assert pair.remote_candidate.type == "relay"


@pytest.mark.browser
@pytest.mark.parametrize("is_blocked", [False, True])
async def test_the_page_uses_it_or_falls_back(is_blocked):
    async with switchboard() as server, browsing() as page:
        server.engines.transcription, server.engines.speech = transcription(""), speech(tone(2, 660))
        if is_blocked:
            await page.route("**/v1/realtime/calls", lambda route: route.abort())
        await page.goto(f"{server.http_url}/?transport=webrtc")
        await page.evaluate(
            "() => { navigator.mediaDevices.getUserMedia = async () => "
            "new AudioContext().createMediaStreamDestination().stream }"
        )
        await type_in(page, "What time is it?")
        await hear(page, 660)
        await expect(page.locator("li.assistant")).to_contain_text("It is noon.")
        await server.call().hang_up()
        await expect(page.get_by_role("button", name="Call", exact=True)).to_be_visible()
    assert server.seen(TurnTraced)[0].trace["setup"]["transport"] == ("websocket" if is_blocked else "webrtc")


@pytest.mark.browser
@pytest.mark.models
async def test_the_agents_sdk_speaks_interrupts_and_calls_a_tool(tmp_path):
    bundle = AGENTS_SDK or missing("set TEST_AGENTS_SDK to the SDK's UMD bundle, as .ci/run does")
    recording = await record(tmp_path / "user.wav", 2, "Could you tell me a long story, please?", 4)
    async with running_server("server.api_key=sesame") as server, browsing(recording) as page:
        server.engines.transcription = transcription("Tell me a story.")
        server.engines.chat, server.engines.speech = chat(STORY), speech(tone(20))
        await page.goto(f"{server.http_url}/healthz")
        await page.add_script_tag(path=bundle)
        await page.evaluate(
            """async ([url, apiKey, parameters]) => {
              const { RealtimeAgent, RealtimeSession, tool } = OpenAIAgentsRealtime;
              Object.assign(window, { kinds: [], errors: [], ran: [] });
              const execute = () => ran.push(1) && "noon";
              const tools = [tool({ name: "clock", description: "Time.", parameters, execute })];
              const agent = new RealtimeAgent({ name: "A", instructions: "Hi.", tools });
              window.session = new RealtimeSession(agent);
              session.on("transport_event", (event) => kinds.push(event.type));
              session.on("error", (error) => errors.push(JSON.stringify(error)));
              await session.connect({ apiKey, url });
            }""",
            [
                f"{server.http_url}/v1/realtime/calls",
                await mint(server.http_url, instructions="Hi.", tools=TOOLS),
                NO_PARAMETERS,
            ],
        )
        await until(page, "kinds.includes('output_audio_buffer.started')")
        server.engines.transcription = transcription("Stop, and tell me the time.")
        server.engines.speech = speech(tone(0.5))
        server.engines.chat = lambda request: (
            chat("It is noon.")
            if request.body["messages"][-1]["role"] == "tool"
            else tool_call("clock", "{}")
        )
        await until(
            page,
            "kinds.includes('output_audio_buffer.cleared') && kinds.includes('output_audio_buffer.stopped')",
        )
        assert await page.evaluate("[ran.length > 0, errors]") == [True, []]
        await page.evaluate("session.close()")
        await eventually(lambda: not server.admission.calls)
