"""The real server on a loopback port, in the test's own event loop, with scripted engines behind it."""

import asyncio
import tempfile
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from antiphon.config import load_settings
from antiphon_app.server.admission import Admission
from antiphon_app.server.running import HttpServer
from antiphon_app.server.sockets.listening import listen
from antiphon_app.startup import start_runtime
from tests.support.engine_server import EngineServer, engine_server


@dataclass
class RunningServer:
    port: int
    engines: EngineServer
    admission: Admission
    traces: Path

    @property
    def http_url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"ws://127.0.0.1:{self.port}/v1/realtime"


def remote_settings(base_url):
    stages = [
        f"{s}.{key}" for s in ("asr", "llm", "tts") for key in ("engine=openai", f"base_url={base_url}")
    ]
    return [*stages, "turn.model="]


@asynccontextmanager
async def running_server(*overrides, speech_probability=None):
    """Silero listens, unless `speech_probability` gives a stand-in."""
    with tempfile.TemporaryDirectory() as traces:
        async with engine_server() as engines:
            given = [*remote_settings(engines.base_url), "server.port=0", f"traces.dir={traces}", *overrides]
            settings = load_settings(overrides=given, environ={})
            async with start_runtime(settings) as runtime:
                if speech_probability:
                    listening = replace(runtime.engines, speech_probability=speech_probability)
                    runtime = replace(runtime, engines=listening)
                engines.requests.clear()
                admission = Admission(settings, runtime)
                server = HttpServer(admission)
                with listen(settings.server) as listener:
                    serving = asyncio.create_task(server.serve([listener]))
                    try:
                        yield RunningServer(listener.getsockname()[1], engines, admission, Path(traces))
                    finally:
                        server.should_exit = True
                        await serving
