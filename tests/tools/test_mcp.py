"""Against a real MCP server, in a process of its own."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from antiphon.config import load_settings
from antiphon.errors import ConfigError
from antiphon.messages import ToolCall
from antiphon.settings import ToolSettings
from antiphon.tools.functions import function_tool
from antiphon.tools.opening import open_tools
from tests.server.clients import free_port
from tests.support.engine_server import engine_server, refusal

mcp_server = pytest.importorskip("antiphon.tools.mcp_server", reason="needs the `mcp` extra")

SHOP = {"command": sys.executable, "args": [str(Path(__file__).with_name("shop.py"))]}


def opened(server, *own, **settings):
    return open_tools(ToolSettings(mcp={"shop": server}, **settings), own)


def program(code):
    return {"command": sys.executable, "args": ["-c", code]}


async def call(toolbox, tool, **arguments):
    return await toolbox.run(ToolCall("call_1", tool, json.dumps(arguments)))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110  (another process changes it)
            await asyncio.sleep(0.02)


def is_running(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, 0)
        return True
    return False


async def test_a_servers_tools_are_offered_and_called_and_it_goes_when_we_do(monkeypatch, capfd):
    monkeypatch.setenv("OUR_KEY", "ours")
    async with opened(SHOP | {"env": {"SHOP_KEY": "key-${OUR_KEY}"}}, max_result_chars=200) as toolbox:
        price = toolbox.specs[0]
        assert (price.name, price.description) == ("price", "What an item costs.")
        assert price.parameters["required"] == ["item"]
        dawdling = asyncio.create_task(call(toolbox, "dawdle"))
        assert await call(toolbox, "price", item="tea", count=2) == "6 pounds"
        assert await call(toolbox, "shop_photo") == "The shop:\n[image left out]"
        assert await call(toolbox, "variable", name="SHOP_KEY") == "key-ours"
        assert await call(toolbox, "variable", name="OUR_KEY") == "unset"

        answer = await call(toolbox, "price", item="cake")
        assert answer.startswith("Error:") and "we have no cake" in answer
        assert "item" in await call(toolbox, "price")
        assert len(await call(toolbox, "price", item="x" * 9999)) == 200
        dawdling.cancel()
        pid = int(await call(toolbox, "process"))
    assert not is_running(pid)
    assert "the shop is open" not in capfd.readouterr().err


async def test_a_server_that_dies_is_reported_and_started_again(monkeypatch):
    with capture_logs() as logs:

        def losses():
            return sum("stopped" in entry["event"] for entry in logs)

        async with opened(SHOP) as toolbox:
            monkeypatch.setattr(mcp_server, "STEADY_S", 0)
            os.kill(first := int(await call(toolbox, "process")), signal.SIGTERM)
            await until(lambda: losses() == 1)  # with no call to find it out
            monkeypatch.setattr(mcp_server, "STEADY_S", 600)
            assert "may or may not have taken effect" in await call(toolbox, "crash")
            pids = set(await asyncio.gather(*(call(toolbox, "process") for _ in range(3))))
        assert losses() == 2
    (last,) = map(int, pids)
    assert last != first and not is_running(last)


async def test_a_server_at_a_url_can_be_narrowed_clash_time_out_and_go_away():
    port = free_port()
    shop = {"url": f"http://127.0.0.1:{port}/mcp"}

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    async def complaint(server, *own):
        with pytest.raises(ConfigError) as raised:
            async with opened(server, *own):
                pass
        return str(raised.value)

    assert "check its url" in await complaint(shop)
    child = await asyncio.create_subprocess_exec(
        SHOP["command"], *SHOP["args"], str(port), stderr=subprocess.DEVNULL
    )
    try:
        await until(answers)
        assert "names 'prize', but the server's tools are: price," in await complaint(
            shop | {"only": ["prize"]}
        )
        clash = await complaint(shop, function_tool(lambda: 1, "price"))
        assert "two tools are named 'price'" in clash and "tools.mcp.shop" in clash
        async with opened(shop, timeout_s=0.05) as toolbox:
            assert "timed out" in await call(toolbox, "dawdle")
        async with opened(shop | {"only": ["price"]}) as toolbox:
            assert "no tool named crash" in await call(toolbox, "crash")
            assert await call(toolbox, "price", item="tea") == "3 pounds"
            child.kill()
            await child.wait()
            assert (await call(toolbox, "price", item="tea")).startswith("Error:")
            assert "not available" in await call(toolbox, "price", item="tea")
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()


@pytest.mark.parametrize(
    ("server", "problem"),
    [
        ({"command": "./no-such-program"}, "No such file"),
        (program("raise SystemExit('SHOP_KEY is missing')"), "SHOP_KEY is missing"),
        (program("print('Hello')"), "something that is not MCP"),
        (SHOP | {"env": {"KEY": "${NOT_SET_ANYWHERE}"}}, "NOT_SET_ANYWHERE}, which is not set"),
    ],
)
async def test_a_server_that_does_not_start_is_named_with_the_reason(server, problem):
    with pytest.raises(ConfigError, match=f"tools.mcp.shop did not start .*{problem}"):
        async with opened(server):
            pass


async def test_a_key_is_sent_as_a_bearer_token_and_never_shown():
    async with engine_server() as server:
        server.chat = refusal(401, "no")
        with pytest.raises(ConfigError, match="check its url and api_key") as raised:
            async with opened({"url": f"{server.base_url}/chat/completions", "api_key": "sesame"}):
                pass
    assert server.requests[0].headers["Authorization"] == "Bearer sesame"
    assert "sesame" not in str(raised.value)


async def test_a_server_that_never_answers_or_leaves_is_ended(tmp_path):
    def deaf(name):
        return program(
            f"import os, time; open({str(tmp_path / name)!r}, 'w').write(str(os.getpid())); time.sleep(99)"
        )

    async def start(name, **settings):
        async with opened(deaf(name), **settings):
            pass

    late, interrupted = map(asyncio.create_task, [start("late", start_timeout_s=1), start("interrupted")])
    await until(lambda: (tmp_path / "interrupted").exists() and (tmp_path / "interrupted").read_text())
    interrupted.cancel()
    failure, _ = await asyncio.gather(late, interrupted, return_exceptions=True)
    assert "did not answer in 1 s" in str(failure)
    assert not any(is_running(int(file.read_text())) for file in tmp_path.iterdir())


async def test_without_the_package_the_install_command_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "antiphon.tools.mcp_server", None)
    with pytest.raises(ConfigError, match=r"pip install .*\[mcp\]"):
        async with opened(SHOP):
            pass


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (["args=a"], "needs either command"),
        (["command=x", "url=http://127.0.0.1:1/mcp"], "needs either command"),
        (["url=shop"], "should be an address"),
        (["url=http://127.0.0.1:1/mcp", "env.KEY=k"], "neither args nor env"),
        (["command=x", "api_key=k"], "keys in env"),
    ],
)
def test_a_server_that_is_described_wrongly_is_refused(given, problem):
    with pytest.raises(ConfigError, match=f"tools.mcp.shop.*{problem}"):
        load_settings(overrides=[f"tools.mcp.shop.{setting}" for setting in given], environ={})
