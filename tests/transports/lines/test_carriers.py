"""Twilio and Telnyx, against local stand-ins. Twilio's signatures come from its own library."""

import asyncio
import base64
import time
from contextlib import asynccontextmanager
from urllib.parse import urlencode

import pytest
from aiohttp import test_utils, web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from antiphon import AntiphonError, CallEnded, ReplyEnded
from antiphon.audio.pcm import CALL_RATE
from antiphon.errors import ConfigError
from antiphon_app.calls.call import checked_target
from tests.server.clients import bearer, eventually, fetch, refusal_of
from tests.support.engine_server import chat, speech, tone, transcription
from tests.support.voices import hum
from tests.transports.lines.phones import FORM, PUBLIC_URL, stream_url, twilio_webhook
from tests.transports.lines.serving import calling, switchboard


@asynccontextmanager
async def carrier_api(*statuses):
    requests, statuses = [], list(statuses)

    async def handle(request):
        body = await request.json() if request.content_type.endswith("json") else dict(await request.post())
        requests.append((request.path, request.headers["Authorization"], body))
        return web.json_response({"message": "busy"}, status=statuses.pop(0))

    (app := web.Application()).router.add_post("/{path:.*}", handle)
    async with test_utils.TestServer(app) as server:
        yield str(server.make_url("")), requests


async def test_there_is_no_unsigned_way_in():
    async with switchboard("server.api_key=sesame") as server:
        for wrong in ({"token": "another"}, {"signed_for": "https://other.example.com"}):
            assert (await twilio_webhook(server.port, **wrong)).status == 403
        assert (await fetch(f"{server.http_url}/v1/telnyx/voice", method="POST", data=FORM)).status == 403
        answer = await twilio_webhook(server.port, signed_for=f"{PUBLIC_URL}:443", query="?line=2")
        url = await stream_url(answer, server.port)
        folder, _, ticket = url.rpartition("/")
        minted = await fetch(f"{server.http_url}/v1/realtime/client_secrets", bearer("sesame"), "POST")
        for other in ("x", (await minted.json())["value"]):
            assert await refusal_of(f"{folder}/{other}") == (403, "invalid_signature")
        assert await refusal_of(server.url, bearer(ticket)) == (401, "invalid_api_key")
        async with calling(server, "twilio", url=url):
            await eventually(lambda: server.told)
            assert await refusal_of(url) == (403, "invalid_signature")
    assert server.call().metadata == {"from": "+15550100", "to": "+15550199", "call_sid": "CA1"}


@pytest.mark.parametrize(
    ("start", "code"),
    [({"mediaFormat": {"encoding": "audio/amr"}}, "unknown_codec"), ({"callSid": "CA2"}, "invalid_stream")],
)
async def test_a_wrong_stream_is_closed_with_its_reason(start, code):
    async with switchboard() as server, calling(server, "twilio", start=start) as phone:
        await asyncio.wait_for(phone.is_over.wait(), 60)
        await eventually(lambda: not server.admission.calls)
    assert (phone.socket.close_code, phone.socket.close_reason, server.told) == (1008, code, [])


async def test_a_full_server_gives_a_busy_signal():
    async with switchboard("server.max_calls=1") as server, calling(server, "twilio"):
        assert (
            await (await twilio_webhook(server.port)).text()
            == '<Response><Reject reason="busy" /></Response>'
        )


async def test_marks_that_come_back_after_clear_were_not_heard():
    async with switchboard() as server, calling(server, "twilio", stalls=True) as phone:
        server.engines.chat, server.engines.speech = (
            chat("One two three four five six seven eight."),
            speech(tone(4)),
        )
        phone.microphone.say(hum(0.8, rate=CALL_RATE))
        await eventually(lambda: len(phone.seen("mark")) > 15)
        server.engines.transcription = transcription("Stop, that is enough of that.")
        phone.microphone.say(hum(0.8, rate=CALL_RATE))
        await eventually(lambda: server.seen(ReplyEnded))
    assert (server.seen(ReplyEnded)[0].text, phone.seen("clear")[0]["streamSid"]) == ("", "MZ1")


async def test_twilio_transfers_through_its_api_and_a_refusal_keeps_the_call():
    async with (
        carrier_api(400, 200) as (url, requests),
        switchboard(f"twilio.api_url={url}") as server,
        calling(server, "twilio"),
    ):
        await eventually(lambda: server.told)
        with pytest.raises(AntiphonError, match=r"answered 400 .*busy"):
            await server.call().transfer("+1 (555) 012-3")
        await server.call().transfer("sip:ana@example.com")
        await eventually(lambda: server.seen(CallEnded))
    assert requests[0][:2] == ("/2010-04-01/Accounts/AC1/Calls/CA1.json", "Basic QUMxOnR3aWxpbyB0b2tlbg==")
    dialled = [body["Twiml"].removeprefix("<Response><Dial>").partition("</")[0] for *_, body in requests]
    assert dialled == ["<Number>+15550123", "<Sip>sip:ana@example.com"]
    assert server.seen(CallEnded)[0].reason == "transferred"


async def test_a_telnyx_call_is_signed_answered_and_sent_keys():
    key, body = Ed25519PrivateKey.generate(), urlencode(FORM)
    public = base64.b64encode(key.public_key().public_bytes_raw()).decode()

    async def webhook(age_s):
        stamp = str(int(time.time()) - age_s)
        signature = base64.b64encode(key.sign(f"{stamp}|{body}".encode())).decode()
        headers = {"telnyx-timestamp": stamp, "telnyx-signature-ed25519": signature}
        return await fetch(f"{server.http_url}/v1/telnyx/voice", headers, "POST", data=body)

    async with (
        carrier_api(200) as (url, requests),
        switchboard(f"telnyx.public_key={public}", f"telnyx.api_url={url}", "telnyx.api_key=k") as server,
    ):
        assert (await webhook(age_s=600)).status == 403
        answer = await webhook(age_s=0)
        assert 'bidirectionalMode="rtp"' in await answer.text()
        start = {"call_control_id": "v3:1", "media_format": {"encoding": "PCMU"}}
        async with calling(server, "twilio", url=await stream_url(answer, server.port), start=start) as phone:
            phone.microphone.say(hum(0.8, rate=CALL_RATE))
            await phone.hears()
            await server.call().send_keys("1#")
    assert requests == [("/v2/calls/v3:1/actions/send_dtmf", "Bearer k", {"digits": "1#"})]
    assert "streamSid" not in phone.seen("media")[0]


@pytest.mark.parametrize("target", ["", "1\r\nVia: x", "sip:a@b>\r\nX: y", "</Dial>", "sip:a@b?Replaces=1"])
def test_a_target_cannot_carry_anything_else(target):
    with pytest.raises(AntiphonError, match="neither a telephone number"):
        checked_target(target)


@pytest.mark.parametrize(
    ("setting", "fix"),
    [
        ("server.public_url=", "server.public_url"),
        ("sip.host=0.0.0.0", "sip.allowed"),
        ("audiosocket.host=0.0.0.0", "audiosocket.allowed"),
    ],
)
async def test_a_line_that_would_stand_open_is_refused_at_start_up(setting, fix):
    with pytest.raises(ConfigError, match=fix):
        async with switchboard(setting):
            pass
