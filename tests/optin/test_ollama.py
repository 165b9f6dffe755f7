"""Against a real Ollama, which these tests start on loopback with a model imported from local files."""

import asyncio
import os
import shutil
import subprocess
import time

import pytest

from antiphon import events
from antiphon.config import load_settings
from antiphon.engines.loader import OwnEngines, open_engines
from antiphon.engines.protocols import ToolSpec
from antiphon.engines.remote import discovery
from antiphon.engines.runtime.store import Source
from antiphon.messages import Message, ToolCall
from tests.optin.test_llm_servers import weather_in
from tests.server.clients import free_port
from tests.support.caller import call
from tests.support.fakes import FakeAsr, FakeTts

pytestmark = pytest.mark.skipif(
    not os.environ.get("TEST_OLLAMA"), reason="set TEST_OLLAMA=1: see docs/gpu.md"
)

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
TEMPLATE = """{{ if .Tools }}<|im_start|>system
Tools: {{ range .Tools }}{{ .Function }}{{ end }}<|im_end|>
{{ end }}{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}
</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
CONTEXT = 1536
CITY = {"$defs": {"City": {"type": "string"}}, "properties": {"city": {"$ref": "#/$defs/City"}}}
WEATHER = ToolSpec("weather", "Get the weather in a city.", {"type": "object", "required": ["city"], **CITY})


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """Runs Ollama's own commands against the server, whose address is `.host`."""
    folder = tmp_path_factory.mktemp("ollama")
    host = f"127.0.0.1:{free_port()}"
    given = {"HOST": host, "CONTEXT_LENGTH": CONTEXT, "KEEP_ALIVE": "4s", "NO_CLOUD": 1}
    environment = (
        os.environ | {"HOME": str(folder)} | {f"OLLAMA_{key}": str(value) for key, value in given.items()}
    )

    def run(*arguments):
        return subprocess.run(["ollama", *arguments], env=environment, capture_output=True, text=True)

    run.host = host
    (folder / "model").mkdir()
    for file in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(Source(MODEL, "llm.model").fetch(file), folder / "model" / file)
    (folder / "Modelfile").write_text(f'FROM ./model\nPARAMETER stop <|im_end|>\nTEMPLATE """{TEMPLATE}"""\n')
    with subprocess.Popen(["ollama", "serve"], env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            while run("list").returncode and server.poll() is None:
                time.sleep(0.2)
            created = run("create", "imported", "-f", folder / "Modelfile")
            assert created.returncode == 0, created.stderr
            yield run
        finally:
            server.terminate()


def engines_on(ollama, *overrides):
    overrides = [f"llm.base_url=http://{ollama.host}/v1", "llm.model=imported", "turn.model=", *overrides]
    return open_engines(
        load_settings(["ollama"], overrides, environ={}), OwnEngines(FakeAsr(), None, FakeTts())
    )


async def test_a_greeted_call_is_answered_within_the_context_that_ollama_really_has(ollama, capsys):
    async with engines_on(ollama, "llm.context_tokens=9000") as engines:
        assert engines.llm.capabilities.context_tokens == CONTEXT
        async with call("llm.greeting=Hello.", llm=engines.llm) as caller:
            await caller.until(events.TurnTraced)
            caller.type("What is the capital of France?")
            await caller.until(events.TurnTraced, 2, patience=120)
    assert "Paris" in caller.traces[1]["reply"]
    assert "OLLAMA_CONTEXT_LENGTH" in capsys.readouterr().out


async def test_a_tool_with_a_reference_in_its_schema_is_called_and_its_result_is_read(ollama):
    async with engines_on(ollama) as engines:
        examples = [message for city in ("Paris", "Rome", "Lima") for message in weather_in(city)]
        asked = [*examples, Message("user", "Weather in Oslo?")]
        (made,) = [
            piece async for piece in engines.llm.stream(asked, [WEATHER]) if isinstance(piece, ToolCall)
        ]
        assert made.name == "weather" and "Oslo" in made.arguments
        result = Message("tool", "Snowy", answers=made.id)
        told = [*asked, Message("assistant", "", (made,)), result]
        assert "snow" in "".join([piece async for piece in engines.llm.stream(told, [WEATHER])]).lower()


async def test_the_model_stays_loaded_through_a_silence(ollama, monkeypatch):
    monkeypatch.setattr(discovery, "KEEP_WARM_EVERY_S", 1)
    async with engines_on(ollama):
        await asyncio.sleep(8)
        assert "imported" in ollama("ps").stdout
