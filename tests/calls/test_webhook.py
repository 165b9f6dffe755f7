import asyncio
import base64
import hmac
import json

import pytest
from aiohttp import test_utils, web
from structlog.testing import capture_logs

from antiphon import AntiphonError, Assistant
from antiphon_app.calls import webhook
from tests.api.scripted import scripted
from tests.server.clients import free_port


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(webhook, "RETRY_AFTER_S", (0, 0))


@pytest.mark.parametrize("has_text", [True, False])
async def test_a_signed_record_is_posted_again_until_it_is_taken(tmp_path, has_text):
    posts, may_answer = [], asyncio.Event()

    async def take(request):
        await may_answer.wait()
        posts.append((request.headers, await request.read()))
        return web.Response(status=500 if len(posts) == 1 else 204)

    app = web.Application()
    app.add_routes([web.post("/", take)])
    async with test_utils.TestServer(app) as server:
        settings = {"webhook": {"url": str(server.make_url("/")), "secret": "s3"}, "traces.text": has_text}
        async with scripted(tmp_path, "Noon.", settings=settings) as assistant:
            async with assistant.conversation(metadata={"user": 7}) as talk:
                await talk.ask("Time?")
            may_answer.set()  # so the call ended without waiting for it
    assert len(posts) == 2
    headers, body = posts[1]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    assert (
        headers["webhook-signature"]
        == "v1," + base64.b64encode(hmac.digest(b"s3", signed, "sha256")).decode()
    )
    record = json.loads(body)
    assert (record["call_id"], record["metadata"]) == (talk.call.id, {"user": 7})
    assert (b"Time?" in body, b"Noon." in body) == (has_text, has_text)


async def test_a_webhook_that_is_down_is_reported_and_calls_go_on(tmp_path):
    settings = {"webhook": {"url": f"http://127.0.0.1:{free_port()}", "secret": "s3"}}
    with capture_logs() as logs:
        async with scripted(tmp_path, "Noon.", settings=settings) as assistant:
            assert [(await assistant.ask_async("Time?")).reply for _ in range(2)] == ["Noon."] * 2
    assert sum("never reached webhook.url" in entry["event"] for entry in logs) == 2


def test_a_webhook_needs_a_secret():
    with pytest.raises(AntiphonError, match="secret is needed"):
        Assistant(settings={"webhook.url": "http://127.0.0.1:1"})
