"""Debian's HAProxy, with the configuration that is shipped."""

import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

DEPLOY = Path(__file__).parents[2] / "configs" / "deploy"


def program(name):
    if not (path := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return path


@dataclass
class Proxy:
    address: str
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text()


@asynccontextmanager
async def haproxy(first, second, **environment):
    command = [program("haproxy"), "-f", DEPLOY / "haproxy.cfg"]
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.NamedTemporaryFile() as log:
        environment |= {"LISTEN": f"fd@{listener.fileno()}", "GATEWAY_1": first, "GATEWAY_2": second}
        process = await asyncio.create_subprocess_exec(
            *command, env=environment, pass_fds=[listener.fileno()], stdout=log, stderr=subprocess.STDOUT
        )
        try:
            yield Proxy(f"127.0.0.1:{listener.getsockname()[1]}", Path(log.name))
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()
