"""The child's side of `own_server`: settings come on standard input, and one line of JSON goes back.

It stops when its standard input closes, which the system sees to however the parent ends.
"""

import asyncio
import json
import os
import pickle
import signal
import sys
import tempfile
import threading
import time

import platformdirs

from antiphon.errors import AntiphonError
from antiphon.settings import Settings
from antiphon_app.logs import configure_logs
from antiphon_app.server.admission import Admission
from antiphon_app.server.running import HttpServer
from antiphon_app.server.sockets.listening import listen
from antiphon_app.startup import start_runtime

STOP_WITHIN_S = 5.0  # waited out only when something hangs; a stubborn MCP server takes 4 s to kill


def main() -> None:
    signal.signal(
        signal.SIGINT, signal.SIG_IGN
    )  # Windows sends Ctrl-C here too, but the parent hangs up first
    settings: Settings = pickle.load(sys.stdin.buffer)
    configure_logs(settings.log)
    try:
        asyncio.run(_serve(settings, log_name=sys.argv[1]))
    except AntiphonError as error:
        _answer(error=str(error))


async def _serve(settings: Settings, log_name: str) -> None:
    admission = Admission(settings)
    server = HttpServer(admission)

    # On Windows, a library that is loading would wait behind a read on the real standard input.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def follow_parent() -> None:
        os.read(lifeline, 1)
        server.should_exit = True
        if admission.runtime:
            time.sleep(STOP_WITHIN_S)
        os._exit(0)  # a download, or an engine that has hung, would not stop by itself

    threading.Thread(target=follow_parent, daemon=True).start()
    async with start_runtime(settings) as admission.runtime:
        with listen(settings.server) as listener:
            _answer(port=listener.getsockname()[1], log=_move_log_to_file(settings, log_name))
            await server.serve([listener])


def _move_log_to_file(settings: Settings, name: str) -> str:
    """From here on the terminal belongs to the view."""
    try:
        path = str(platformdirs.user_log_path("antiphon", False, ensure_exists=True) / name)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    except OSError:
        descriptor, path = tempfile.mkstemp(".log", "antiphon-")
    sys.stderr.flush()
    os.dup2(descriptor, 2)
    sys.stderr = os.fdopen(descriptor, "w", buffering=1, encoding="utf-8", errors="replace")
    configure_logs(settings.log)
    return path


def _answer(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


if __name__ == "__main__":
    main()
