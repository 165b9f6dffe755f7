"""The processes that a benchmark starts, and what it can read of a server's health."""

import ipaddress
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from antiphon.errors import EngineError
from antiphon.settings import Settings
from antiphon_app.simulate.realtime_caller import Target
from antiphon_app.terminal.own_server import own_server

STAGES = ("asr", "llm", "tts")


class MockEngines:
    def __init__(self, port: int = 0) -> None:
        command = [sys.executable, "-P", "-m", "antiphon_app.bench.mock_engines", str(port)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            self.close()
            raise EngineError("the mock engines did not start; see the error above")
        self.port = int(line)

    @property
    def settings(self) -> dict[str, object]:
        """For whichever stage is to use them."""
        base_url = f"http://127.0.0.1:{self.port}/v1"
        return {"engine": "openai", "base_url": base_url, "model": "mock", "api_key": None}

    def close(self) -> None:
        with self.process:
            self.process.kill()


def changed(settings: Settings, section: str, **values: object) -> Settings:
    return settings.model_copy(update={section: getattr(settings, section).model_copy(update=values)})


@contextmanager
def start_server(
    settings: Settings, mocked: Sequence[str] = (), eagerness: str | None = None
) -> Iterator[Target]:
    """The stages that are `mocked` get engines of fixed delay."""
    with ExitStack() as stack:
        if mocked:
            mocks = stack.enter_context(closing(MockEngines()))
            for stage in mocked:
                settings = changed(settings, stage, **mocks.settings)
        yield Target(*stack.enter_context(own_server(settings, "bench.log")), eagerness)


def is_loopback(url: URL) -> bool:
    try:
        return ipaddress.ip_address(url.host or "").is_loopback
    except ValueError:
        return url.host == "localhost"


async def read_gauges(target: Target) -> dict[str, float]:
    """The unlabelled samples of the server's /metrics; none if it has no such page."""
    url = target.url.with_scheme("https" if target.url.scheme == "wss" else "http").parent.parent / "metrics"
    headers = {"Authorization": f"Bearer {target.key.get_secret_value().strip()}"} if target.key else {}
    try:
        async with aiohttp.request(
            "GET",
            url.with_user(None),
            headers=headers,
            allow_redirects=False,
            raise_for_status=True,
            timeout=aiohttp.ClientTimeout(5),
        ) as response:
            families = text_string_to_metric_families(await response.text())
            return {
                each.name: each.value for family in families for each in family.samples if not each.labels
            }
    except (aiohttp.ClientError, TimeoutError, ValueError):
        return {}
