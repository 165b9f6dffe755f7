"""Against a real vLLM and a real llama.cpp, started as docs/gpu.md shows, and otherwise idle."""

import asyncio
import os
import uuid
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass

import aiohttp
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from antiphon import events
from antiphon.audio.pcm import CALL_RATE
from antiphon.audio.resample import resample
from antiphon.config import load_settings
from antiphon.conversation.items import Item
from antiphon.conversation.prompt import messages_of
from antiphon.engines.loader import open_engines
from antiphon.engines.protocols import ToolSpec
from antiphon.engines.remote.llm import RemoteLlm
from antiphon.engines.runtime.job import Job, working_on
from antiphon.errors import ContextOverflowError
from antiphon.messages import Message, ToolCall
from antiphon.settings import LlmSettings
from tests.support.caller import call
from tests.support.real_models import steady_voice

PATIENCE_S = 120
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("weather", "The weather in a city.", CITY)


@dataclass
class Server:
    engine: str
    variable: str
    running: str  # the gauge of requests in progress
    url: str = ""

    @asynccontextmanager
    async def llm(self, **settings):
        settings = {"engine": self.engine, "base_url": self.url, "timeout_s": PATIENCE_S} | settings
        async with aclosing(RemoteLlm(LlmSettings(**settings))) as llm:
            yield llm

    async def ask(self, messages, tools=(), max_tokens=4):
        with working_on(Job(request_id="test-1")) as job:  # a turn's requests share their id
            async with self.llm(max_tokens=max_tokens) as llm:
                return [piece async for piece in llm.stream(messages, tools)], job.notes

    async def requests_running(self):
        async with aiohttp.request("GET", self.url.removesuffix("/v1") + "/metrics") as response:
            families = text_string_to_metric_families(await response.text())
        return next(family.samples[0].value for family in families if family.name == self.running)


SERVERS = {
    "vllm": Server("vllm", "TEST_VLLM_URL", "vllm:num_requests_running"),
    "llama_cpp": Server("openai", "TEST_LLAMA_CPP_URL", "llamacpp:requests_processing"),
}


@pytest.fixture(params=SERVERS)
def server(request):
    server = SERVERS[request.param]
    server.url = os.environ.get(server.variable) or pytest.skip(f"set {server.variable}: see docs/gpu.md")
    return server


def weather_in(city, arguments=None, result="Sunny"):
    asked = ToolCall(f"call_{city}", "weather", arguments or f'{{"city": "{city}"}}')
    return [
        Message("user", f"Weather in {city}?"),
        Message("assistant", "", (asked,)),
        Message("tool", result, answers=asked.id),
        Message("assistant", "It is sunny."),
    ]


@pytest.mark.models
async def test_two_spoken_turns_are_answered_and_the_second_finds_its_prefix_cached(server, scheduler):
    overrides = [f"llm.engine={server.engine}", f"llm.base_url={server.url}", "llm.max_tokens=16"]
    overrides += [f"{setting}={PATIENCE_S}" for setting in ("llm.timeout_s", "faults.llm_deadline_s")]
    # Long, since vLLM caches only whole blocks, which on a CPU are 128 tokens.
    overrides.append(f"llm.system_prompt={'You answer questions about the world in one sentence. ' * 14}")
    person = steady_voice(scheduler)
    async with open_engines(load_settings(overrides=overrides, environ={})) as engines:
        real = {name: getattr(engines, name) for name in ("asr", "llm", "tts", "speech_probability")}
        async with call(*overrides, **real) as caller:
            for turn, question in enumerate(["What is the capital of France?", "And what about Italy?"], 1):
                said = [speech async for speech in person.stream(question)]
                await caller.play(
                    resample(np.concatenate([s.samples for s in said]), said[0].rate, CALL_RATE)
                )
                await caller.until(events.TurnTraced, turn, PATIENCE_S)
    first, second = caller.traces
    assert caller.outcomes == ["completed", "completed"]
    assert "Paris" in first["reply"]
    assert len(caller.audible())
    assert second["metrics"]["prompt_tokens"] > first["metrics"]["prompt_tokens"]
    assert second["metrics"]["cached_tokens"] >= 128


async def test_a_barge_in_frees_the_request(server):
    endless = {"max_tokens": 1000, "extra_body": {"ignore_eos": True}}
    async with server.llm(**endless) as llm, call(llm=llm) as caller:
        await caller.say("tell me a long story")
        await caller.until(events.ReplyAudio, patience=PATIENCE_S)
        assert await server.requests_running() == 1
        caller.start_playing(caller.asr.voice("no wait stop that and listen to me " * 8, 20))
        await caller.until(events.TurnTraced, patience=PATIENCE_S)
        async with asyncio.timeout(10):  # a small part of what the whole reply would take
            while await server.requests_running():  # noqa: ASYNC110
                await asyncio.sleep(0.02)
    assert caller.outcomes[0] == "interrupted"


async def test_a_prompt_that_overflows_is_recognised(server):
    with pytest.raises(ContextOverflowError):
        await server.ask([Message("user", "word " * 40_000)])


async def test_a_call_outlives_a_history_that_the_server_has_no_room_for(server):
    settings = ("llm.context_tokens=1000000", "llm.max_tokens=4")
    async with server.llm(max_tokens=4) as llm, call(*settings, llm=llm, microphone=False) as caller:
        caller.session.add_message(Message("user", "word " * 9000), "item_long")
        caller.session.add_message(Message("assistant", "I see."), "item_reply")
        caller.type("Hello.")
        await caller.until(events.TurnTraced, patience=PATIENCE_S)
    assert caller.outcomes == ["completed"]
    assert caller.traces[0]["metrics"]["prompt_tokens"] < 100


async def test_a_tool_is_offered_called_and_answered(server):
    """A model this small calls a tool only after it has seen that done."""
    history = [*weather_in("Paris"), *weather_in("Rome"), *weather_in("Lima"), weather_in("Oslo")[0]]
    pieces, asking = await server.ask(history, [WEATHER], max_tokens=40)
    (asked,) = [piece for piece in pieces if isinstance(piece, ToolCall)]
    assert (asked.name, asked.arguments.replace(" ", "")) == ("weather", '{"city":"Oslo"}')

    result = Message("tool", "Snow, " * 50, answers=asked.id)
    _, answering = await server.ask([*history, Message("assistant", "", (asked,)), result], [WEATHER])
    assert answering["prompt_tokens"] > asking["prompt_tokens"] + 100
    assert answering["output_tokens"] == 4


@pytest.mark.parametrize("arguments", ['{"city": "Pa', '{"city": NaN}', '{"city": "\\ud800"}', "[1]"])
async def test_what_a_model_once_got_wrong_does_not_spoil_later_turns(server, arguments):
    said = [*weather_in("Paris", arguments, "No such city \ud800"), Message("user", "Thanks.")]
    history = messages_of([Item(str(at), message) for at, message in enumerate(said)])
    _, notes = await server.ask(history, [WEATHER], max_tokens=1)
    assert notes["output_tokens"] == 1


async def test_a_trimmed_history_is_read_before_the_next_turn(server):
    if server.engine != "vllm":
        pytest.skip("only vLLM is asked to read ahead")
    history = [Message("user", f"{uuid.uuid4()} {'Tell me more. ' * 80}"), Message("assistant", "Gladly.")]
    async with server.llm() as llm:
        await llm.prefill(history)
    _, notes = await server.ask([*history, Message("user", "Go on.")])
    assert notes["cached_tokens"] > notes["prompt_tokens"] - 150 > 0
