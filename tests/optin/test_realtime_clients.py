"""Other projects' Realtime clients, each in its own environment, through a tool and a failed turn."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import platformdirs
import pytest

from benchmarks.peers.compare import python_of
from tests.support.engine_server import chat, refusal, tool_call
from tests.support.server import running_server

pytestmark = pytest.mark.skipif(
    not os.environ.get("TEST_CLIENTS"), reason="set TEST_CLIENTS=1 to install them"
)

CLIENTS = Path(__file__).with_name("clients")


def model(request):
    last = request.body["messages"][-1]
    if last["role"] == "tool":
        return chat("It is ", last["content"].strip('"'), ".")  # Pipecat sends a result as JSON
    if last["content"].endswith("Break."):
        return refusal(500, "out of memory")
    return (
        chat("Still here.")
        if last["content"].endswith("Hello?")
        else tool_call("weather", '{"city": "Oslo"}')
    )


async def check(server, *command, **options):
    server.engines.chat = model
    command = [*command, "Weather in Oslo?", "Break.", "Hello?"]
    ran = await asyncio.to_thread(
        subprocess.run, command, capture_output=True, text=True, timeout=60, **options
    )
    assert ran.returncode == 0, ran.stderr
    printed = ran.stdout.splitlines()
    assert printed[:2] == ["tool: Oslo", "said: It is Sunny."] and printed[-1].endswith("Still here.")


@pytest.mark.parametrize("peer", ["pipecat", "livekit"])
async def test_a_python_framework(peer):
    python = await asyncio.to_thread(python_of, peer)
    async with running_server() as server:
        url = server.url if peer == "pipecat" else f"{server.http_url}/v1"
        await check(server, python, CLIENTS / f"{peer}_client.py", url)


@pytest.fixture
def node_folder():
    folder = platformdirs.user_cache_path("antiphon-tests") / "node"
    subprocess.run(["npm", "install", "--silent", "--prefix", folder, "openai@6", "ws"], check=True)
    shutil.copy(CLIENTS / "node_client.mjs", folder)
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", "key.pem", "-out", "cert.pem"], cwd=folder, check=True)
    return folder


async def test_the_node_sdk_which_insists_on_tls(node_folder):
    cert, key = node_folder / "cert.pem", node_folder / "key.pem"
    async with running_server(f"server.tls_cert={cert}", f"server.tls_key={key}") as server:
        trusting = os.environ | {"NODE_EXTRA_CA_CERTS": str(cert)}
        url = f"https://127.0.0.1:{server.port}/v1"
        await check(server, "node", node_folder / "node_client.mjs", url, env=trusting)
