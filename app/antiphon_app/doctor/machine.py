"""Checks this computer: the trace folder and the port."""

import http.client
import tempfile
from contextlib import closing

from antiphon.errors import ConfigError
from antiphon.settings import ServerSettings, TraceSettings
from antiphon_app.doctor.finding import Finding, Verdict


def check_traces(settings: TraceSettings) -> Finding:
    folder = settings.dir.expanduser().absolute()
    try:
        # The folder is made with the first trace, so the nearest one that exists is what must be writable.
        tempfile.TemporaryFile(dir=next(p for p in (folder, *folder.parents) if p.exists())).close()
    except OSError as error:
        fix = "set traces.dir to a folder that you can write to"
        return Finding(Verdict.FAILED, "traces", f"cannot write to {folder} ({error.strerror}); {fix}")
    return Finding(Verdict.OK, "traces", str(folder))


def check_port(settings: ServerSettings) -> Finding:
    from antiphon_app.server.sockets.listening import listen

    address = f"{settings.host}:{settings.port}"
    try:
        listen(settings).close()
    except ConfigError as error:
        if _is_antiphon(settings):
            return Finding(Verdict.OK, "port", f"Antiphon is already serving on {address}")
        return Finding(Verdict.FAILED, "port", f"{error} for `antiphon serve`")
    return Finding(Verdict.OK, "port", f"{address} is free")


def _is_antiphon(settings: ServerSettings) -> bool:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    try:
        with closing(http.client.HTTPConnection(host, settings.port, timeout=1)) as connection:
            connection.request("GET", "/readyz")
            return connection.getresponse().read(20) in (b"ready", b"starting")
    except (OSError, http.client.HTTPException):
        return False
