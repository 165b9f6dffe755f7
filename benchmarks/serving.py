"""`antiphon serve` in a process of its own, as it is deployed."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from antiphon_app.bench.servers import STAGES, MockEngines
from antiphon_app.simulate.realtime_caller import Target
from antiphon_app.terminal.dialling import call_url
from tests.server.clients import free_port


@dataclass
class Served:
    pid: int
    port: int
    traces: Path

    @property
    def target(self):
        return Target(call_url(f"127.0.0.1:{self.port}"), None)

    @property
    def log(self):
        return (self.traces / "log").read_text()

    def logged(self, start):
        entries = (json.loads(line) for line in self.log.splitlines() if line.startswith("{"))
        return [entry for entry in entries if entry["event"].startswith(start)]


@contextmanager
def serving(*overrides, mocked=STAGES):
    with closing(MockEngines()) as mocks, tempfile.TemporaryDirectory() as traces:
        port = free_port()
        given = [
            f"{stage}.{key}={value}" for stage in mocked for key, value in mocks.settings.items() if value
        ]
        given += [f"traces.dir={traces}", f"server.port={port}", "log.format=json", *overrides]
        command = [sys.executable, "-m", "antiphon_app", "serve", *(f"--set={one}" for one in given)]
        with Path(traces, "log").open("wb") as log, subprocess.Popen(command, stderr=log) as server:
            served = Served(server.pid, port, Path(traces))
            try:
                while '"ready"' not in served.log:
                    if server.poll() is not None:
                        raise SystemExit(served.log)
                    time.sleep(0.2)
                yield served
            finally:
                server.terminate()
