"""Sends each configured server one small request, on the route that a call would use."""

import asyncio
import time
from collections.abc import Iterator

from yarl import URL

from antiphon.engines.loader import open_engine, open_resources
from antiphon.engines.resilience.failover import as_named
from antiphon.engines.specs import EngineSpec, engine_specs
from antiphon.engines.warm_up import warm_up
from antiphon.errors import AntiphonError
from antiphon.settings import Settings
from antiphon_app.doctor.finding import Finding, Verdict
from antiphon_app.terminal.dialling import call_url, dial, without_secrets


def check_engine_servers(settings: Settings) -> Iterator[Finding]:
    for spec in engine_specs(settings):
        if not spec.section.provider.needs_url:
            continue
        subject, began = f"{spec.name} server", time.monotonic()
        try:
            asyncio.run(_try(spec))
        except AntiphonError as error:
            problem = as_named(spec.name, str(error)).removeprefix(f"{spec.name}: ")
            yield Finding(Verdict.FAILED, subject, problem)
        else:
            took_ms = (time.monotonic() - began) * 1000
            address = without_secrets(URL(spec.section.address))
            yield Finding(Verdict.OK, subject, f"{address} answered in {took_ms:.0f} ms")


def check_call_server(url: str, settings: Settings) -> Finding:
    async def call() -> None:
        await (await dial(call_url(url), settings.server.api_key)).close()

    try:
        asyncio.run(call())
    except AntiphonError as error:
        return Finding(Verdict.FAILED, "server", str(error))
    return Finding(Verdict.OK, "server", f"{without_secrets(call_url(url))} takes calls")


async def _try(spec: EngineSpec) -> None:
    async with open_resources(spec.settings) as resources:
        await warm_up(spec.stage, (await open_engine(spec.section, resources)).engine, spec.settings)
