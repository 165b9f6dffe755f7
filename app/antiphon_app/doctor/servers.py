"""Sends each configured server one small request, on the route that a call would use."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import aclosing

from yarl import URL

from antiphon.audio.pcm import LISTEN_RATE, silence
from antiphon.engines.asr.remote import RemoteAsr
from antiphon.engines.llm.remote import RemoteLlm
from antiphon.engines.tts.remote import RemoteTts
from antiphon.errors import AntiphonError
from antiphon.messages import Message
from antiphon.settings import Settings
from antiphon_app.doctor.finding import Finding, Verdict
from antiphon_app.terminal.dialling import call_url, dial, without_secrets


def check_engine_servers(settings: Settings) -> Iterator[Finding]:
    for stage, ask in (("asr", _transcribe), ("llm", _chat), ("tts", _speak)):
        engine = getattr(settings, stage)
        if not engine.is_remote:
            continue
        began = time.monotonic()
        try:
            asyncio.run(ask(settings))
        except AntiphonError as error:
            yield Finding(Verdict.FAILED, f"{stage} server", str(error).removeprefix(f"{stage}: "))
        else:
            took_ms = (time.monotonic() - began) * 1000
            address = without_secrets(URL(engine.base_url))
            yield Finding(Verdict.OK, f"{stage} server", f"{address} answered in {took_ms:.0f} ms")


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
    async with aclosing(RemoteTts(settings.tts)) as tts, aclosing(tts.stream("Ready.")) as audio:
        await anext(audio, None)
