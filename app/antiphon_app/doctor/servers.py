"""Sends each configured server one small request, on the route that a call would use."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import aclosing

from yarl import URL

from antiphon.audio.pcm import LISTEN_RATE, silence
from antiphon.engines.remote.asr import RemoteAsr
from antiphon.engines.remote.llm import RemoteLlm
from antiphon.engines.resilience.failover import as_named
from antiphon.engines.roster import roster
from antiphon.engines.tts.choice import connect_tts
from antiphon.errors import AntiphonError
from antiphon.messages import Message
from antiphon.settings import Settings
from antiphon_app.doctor.finding import Finding, Verdict
from antiphon_app.terminal.dialling import call_url, dial, without_secrets


def check_engine_servers(settings: Settings) -> Iterator[Finding]:
    requests = {"asr": _transcribe, "llm": _chat, "tts": _speak}
    for entry in roster(settings):
        if not entry.section.is_remote:
            continue
        subject, began = f"{entry.name} server", time.monotonic()
        try:
            asyncio.run(requests[entry.stage](entry.settings))
        except AntiphonError as error:
            problem = as_named(entry.name, str(error)).removeprefix(f"{entry.name}: ")
            yield Finding(Verdict.FAILED, subject, problem)
        else:
            took_ms = (time.monotonic() - began) * 1000
            address = without_secrets(URL(entry.section.base_url or ""))
            yield Finding(Verdict.OK, subject, f"{address} answered in {took_ms:.0f} ms")


def check_call_server(url: str, settings: Settings) -> Finding:
    async def call() -> None:
        await (await dial(call_url(url), settings.server.api_key)).close()

    try:
        asyncio.run(call())
    except AntiphonError as error:
        return Finding(Verdict.FAILED, "server", str(error))
    return Finding(Verdict.OK, "server", f"{without_secrets(call_url(url))} takes calls")


async def _transcribe(settings: Settings) -> None:
    async with aclosing(RemoteAsr(settings.asr)) as asr:
        await asr.transcribe(silence(LISTEN_RATE))


async def _chat(settings: Settings) -> None:
    async with (
        aclosing(RemoteLlm(settings.llm)) as llm,
        aclosing(llm.stream([Message("user", "Hi")])) as text,
    ):
        await anext(text, None)


async def _speak(settings: Settings) -> None:
    async with connect_tts(settings.tts) as tts, aclosing(tts.stream("Ready.")) as audio:
        await anext(audio, None)
