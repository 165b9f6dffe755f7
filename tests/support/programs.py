"""Other people's programs, which some tests run."""

import asyncio
import os
import shutil
import subprocess
from contextlib import asynccontextmanager

import pytest


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


def needed(name):
    return shutil.which(name) or missing(f"{name} is not on PATH")


@asynccontextmanager
async def running(*command, cwd=None, env=None):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(
        *command, cwd=cwd, env=os.environ | (env or {}), limit=2**22, **pipes
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()
