import asyncio
import inspect

import pytest
import structlog

from antiphon.engines.runtime.scheduler import Scheduler
from tests.support.virtual_time import VirtualTimeLoop


def pytest_configure(config):
    config.addinivalue_line("markers", "virtual: an async test whose clock jumps over every wait")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run each `async def` test on a loop of its own."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    virtual = pyfuncitem.get_closest_marker("virtual")
    with asyncio.Runner(loop_factory=VirtualTimeLoop if virtual else None) as runner:
        runner.run(test(**arguments))
    return True


@pytest.fixture(autouse=True)
def plain_logs():
    structlog.configure(
        processors=[structlog.processors.format_exc_info, structlog.processors.LogfmtRenderer()]
    )
    yield
    structlog.reset_defaults()


@pytest.fixture(scope="session")
def scheduler():
    scheduler = Scheduler(2)
    yield scheduler
    scheduler.close()
