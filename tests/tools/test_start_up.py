"""Whether the language model can call the tools is found out, and said, at start-up."""

import pytest
from structlog.testing import capture_logs

from antiphon.config import load_settings
from antiphon.errors import AntiphonError
from antiphon.tools.functions import function_tool
from antiphon_app.startup import start_runtime
from tests.support.engine_server import STALL, chat, engine_server, refusal
from tests.support.server import remote_settings
from tests.support.tiny_llm import write_llama


async def start(tmp_path, with_tools=None, *overrides):
    """The engines, the warnings, and the chat requests. `with_tools` answers a request that has tools."""
    async with engine_server() as server:
        server.chat = lambda request: with_tools if "tools" in request.body else chat("Hello.")
        given = [*remote_settings(server.base_url), f"traces.dir={tmp_path}", *overrides]
        tools = [function_tool(lambda: "12:00", "clock")]
        with capture_logs() as logs:
            async with start_runtime(load_settings(overrides=given, environ={}), tools=tools) as assistant:
                warnings = [entry["event"] for entry in logs if entry["log_level"] == "warning"]
                return assistant.engines, warnings, server.requests_to("chat")


async def test_a_server_that_takes_tools_is_shown_them_once(tmp_path):
    engines, warnings, requests = await start(tmp_path, chat("Hello."))
    assert engines.llm.capabilities.calls_tools and "clock" in engines.tools and not warnings
    assert sum("tools" in request.body for request in requests) == 1


async def test_a_server_that_is_slow_to_read_the_tools_keeps_them(tmp_path):
    engines, _, _ = await start(tmp_path, chat(STALL), "faults.llm_deadline_s=0.2")
    assert "clock" in engines.tools


async def test_a_server_without_a_tool_parser_is_reported_and_gets_no_more_tools(tmp_path):
    engines, (warning,), _ = await start(tmp_path, refusal(400, '"auto" tool choice needs a parser'))
    assert "needs a parser" in warning and "--enable-auto-tool-choice" in warning
    assert not engines.llm.capabilities.calls_tools and not engines.tools.specs


async def test_an_embedded_model_without_tools_in_its_template_is_reported(tmp_path):
    model = ["llm.engine=embedded", f"llm.model={write_llama(tmp_path / 'tiny')}", f"models.dir={tmp_path}"]
    engines, (warning,), _ = await start(tmp_path, None, *model)
    assert "cannot call tools" in warning and "--config ollama" in warning
    assert not engines.llm.capabilities.calls_tools and not engines.tools.specs


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (refusal(400, "maximum context length"), "raise llm.context_tokens"),
        (refusal(401, "no"), "llm.api_key"),
    ],
)
async def test_tools_that_do_not_fit_and_other_refusals_stop_the_start(tmp_path, answer, problem):
    with pytest.raises(AntiphonError, match=problem):
        await start(tmp_path, answer)
