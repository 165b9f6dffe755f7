"""The real routes on a loopback port. The viewer needs no engines."""

import asyncio
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.routing import Mount

from antiphon.config import load_settings
from antiphon_app.server.admission import Admission
from antiphon_app.server.running import HttpServer
from antiphon_app.server.sockets.listening import listen


@asynccontextmanager
async def serving(folder, *overrides, prefix=""):
    """Yields the viewer's address."""
    settings = load_settings(overrides=["server.port=0", f"traces.dir={folder}", *overrides], environ={})
    server = HttpServer(Admission(settings))
    server.config.app = Starlette(routes=[Mount(prefix, server.config.app)])
    with listen(settings.server) as listener:
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}{prefix}/traces"
        finally:
            server.should_exit = True
            await running
