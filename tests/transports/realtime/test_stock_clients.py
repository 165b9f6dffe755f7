"""What other projects' clients need in order to carry on."""

import pytest

from antiphon.errors import EngineError
from tests.support.wire import wire_call

pytestmark = pytest.mark.virtual


@pytest.mark.parametrize("is_ours", [False, True])
async def test_a_failed_turn_is_a_failed_response_and_only_our_clients_get_an_error_too(is_ours):
    async with wire_call() as client:
        if is_ours:
            await client.send("antiphon.hello")
        client.llm.failure = EngineError("the server is down")
        await client.ask("Hello?")
        response = await client.done()
    assert response["status"] == "failed"
    assert response["status_details"]["error"]["message"] == "the server is down"
    assert ("error" in client.types) == is_ours


async def test_tools_that_the_model_cannot_call_are_left_out_and_the_rest_applies(capsys):
    async with wire_call(calls_tools=False) as client:
        phone = {"input": {"format": {"type": "audio/pcmu"}}}
        session = await client.update(tools=[{"type": "function", "name": "weather"}], audio=phone)
    assert (session["tools"], session["audio"]["input"]["format"]) == ([], {"type": "audio/pcmu"})
    assert "tools were left out" in capsys.readouterr().out


async def test_harmless_errors_are_spelled_as_openai_spells_them():
    async with wire_call() as client:
        missing = await client.send("conversation.item.retrieve", item_id="gone")
        nothing = await client.send("response.cancel")
    assert missing["error"]["code"] == "item_retrieve_invalid_item_id"
    assert nothing["error"]["message"].startswith("Cancellation failed")


async def test_what_was_learned_of_a_caller_can_be_handed_over_and_read_back():
    pauses = {"speech_ms": [0, 120], "dictation_ms": 400}
    async with wire_call() as client:
        assert "antiphon" not in await client.update(instructions="Be brief.")
        assert (await client.update(antiphon={"pauses": pauses}))["antiphon"] == {"pauses": pauses}
        wrong = {"type": "realtime", "antiphon": {"pauses": {"speech_ms": [-1]}}}
        assert (await client.refused("session.update", session=wrong)).startswith("session.antiphon.pauses")
