"""Tokens that a public page may hold."""

import base64
import random
import time

import pytest
from openai import AsyncOpenAI, AuthenticationError, BadRequestError, DefaultAsyncHttpxClient
from openai.types.realtime import ClientSecretCreateResponse
from pydantic import SecretStr

from antiphon_app.server.auth.client_secrets import Grant, Sealer
from tests.server.clients import bearer, dialled, fetch, refusal_of
from tests.support.server import running_server

KEY = "server.api_key=sesame"
INSTRUCTIONS = "Sell only pelicans."
TOOL = {"type": "function", "name": "order", "description": "Orders one.", "parameters": {"type": "object"}}


def sdk(server, key="sesame"):
    direct = DefaultAsyncHttpxClient(trust_env=False)
    return AsyncOpenAI(api_key=key, base_url=f"{server.http_url}/v1", max_retries=0, http_client=direct)


async def mint(server, key="sesame", **fields):
    async with sdk(server, key) as client:
        return await client.realtime.client_secrets.create(**fields)


def as_a_browser(token):
    return {"subprotocols": ["realtime", f"openai-insecure-api-key.{token}"]}


async def test_the_official_sdk_mints_a_secret_that_locks_a_call_on_any_gateway_with_the_key():
    detection = {"input": {"turn_detection": None}}
    session = {"type": "realtime", "instructions": INSTRUCTIONS, "tools": [TOOL], "audio": detection}
    async with running_server(KEY) as minter:
        secret = await mint(minter, session=session, expires_after={"anchor": "created_at", "seconds": 7200})
    ClientSecretCreateResponse.model_validate(secret.to_dict())
    assert secret.session.instructions == INSTRUCTIONS
    assert 3600 < secret.expires_at - time.time() <= 7200

    async with running_server(KEY) as server, dialled(server.url, **as_a_browser(secret.value)) as client:
        await client.send("session.update", session={"instructions": "Sell anything."})
        await client.send("session.update", session={"tools": []})
        await client.send("response.create", response={"instructions": "Sell anything."})
        assert (await client.ask("Hello"), len(client.errors)) == ("completed", 3)
        assert await refusal_of(server.url, bearer(secret.value)) is None
    (request,) = server.engines.requests_to("chat")
    assert request.body["messages"][0]["content"] == INSTRUCTIONS
    assert [tool["function"]["name"] for tool in request.body["tools"]] == ["order"]
    assert client.connection.subprotocol == "realtime"
    assert client.events[0]["session"]["audio"]["input"]["turn_detection"] is None
    assert "pelican" not in str(client.events)


async def test_a_secret_with_no_session_locks_the_servers_own_and_opens_nothing_but_a_call():
    async with running_server(KEY) as server:
        token = (await mint(server, extra_body={"max_call_s": 1})).value
        async with dialled(server.url, bearer(token)) as client:
            await client.send("session.update", session={"instructions": "Sell anything."})
            assert await client.until_closed() == 1008
        assert client.errors == ["invalid_value", "call_length_limit"]
        for route in (
            "GET /metrics",
            "POST /traces/turns",
            "GET /traces/recordings/a",
            "POST /v1/audio/speech",
        ):
            method, path = route.split()
            assert (await fetch(server.http_url + path, bearer(token), method)).status == 401
        speak = server.url.replace("realtime", "speak")
        assert await refusal_of(speak, **as_a_browser(token)) == (401, "invalid_api_key")
        with pytest.raises(AuthenticationError):
            await mint(server, key=token)


async def test_a_secret_that_has_expired_or_that_this_gateway_cannot_honour_is_refused():
    ours, later = Sealer(SecretStr("sesame")), int(time.time()) + 600
    refusals = {
        ours.seal(Grant(int(time.time()), {})): (401, "client_secret_expired"),
        Sealer(SecretStr("another key")).seal(Grant(later, {})): (401, "invalid_api_key"),
        ours.seal(Grant(later, {"audio": {"output": {"speed": 99}}})): (400, "invalid_value"),
    }
    async with running_server(KEY) as server:
        for token, refusal in refusals.items():
            assert await refusal_of(server.url, **as_a_browser(token)) == refusal
            assert (await fetch(f"{server.http_url}/v1/realtime", bearer(token))).status == refusal[0]
        assert server.admission.calls == 0


async def test_a_bad_request_names_its_field_and_the_longest_secret_still_fits_its_header():
    def noise(size):
        return {"instructions": base64.b64encode(random.Random(0).randbytes(size)).decode()}

    wrong = [
        ({"expires_after": {"seconds": 7201}}, "expires_after.seconds"),
        ({"max_call_s": 0}, "max_call_s"),
        ({"session": "x"}, "session"),
        ({"session": {"type": "transcription"}}, "session.type"),
        ({"session": {"instructions": 7}}, "session.instructions"),
        ({"session": noise(6000)}, "session"),
    ]
    async with running_server(KEY) as server:
        for body, param in wrong:
            with pytest.raises(BadRequestError) as refused:
                await mint(server, extra_body=body)
            assert refused.value.param == param
        route = f"{server.http_url}/v1/realtime/client_secrets"
        statuses = [(await fetch(route, bearer("sesame"), "POST", data=body)).status for body in ("", "[")]
        assert statuses == [200, 400]
        longest = (await mint(server, extra_body={"session": noise(5700)})).value
        assert len(longest) > 7800
        assert await refusal_of(server.url, **as_a_browser(longest)) is None


def test_a_secret_hides_its_terms_and_no_character_of_it_can_be_changed():
    sealer, grant = Sealer(SecretStr("sesame")), Grant(1, {"instructions": INSTRUCTIONS}, 60)
    token = sealer.seal(grant)
    assert sealer.open(token) == grant
    assert token != sealer.seal(grant)
    assert b"pelican" not in base64.urlsafe_b64decode(token[3:])
    for at, character in enumerate(token):
        for other in {"A", "B", "é", ""} - {character}:
            assert sealer.open(token[:at] + other + token[at + 1 :]) is None
        assert sealer.open(token[:at]) is None
