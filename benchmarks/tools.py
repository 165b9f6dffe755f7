"""What tools add to first audio, with engines and a tool that take no time.

python benchmarks/tools.py [TURNS]
"""

import asyncio
import statistics
import sys
import time
from dataclasses import replace

import numpy as np
import structlog

from antiphon import events
from antiphon.audio.pcm import CALL_RATE
from antiphon.call.session import Session
from antiphon.config import load_settings
from antiphon.engines.loader import OwnEngines, open_engines
from antiphon.engines.protocols import Speech
from antiphon.ids import new_id
from antiphon.messages import Message, ToolCall
from antiphon.tools.functions import function_tool
from antiphon.tools.toolbox import Toolbox
from antiphon.transport.loopback import LoopbackTransport


class InstantLlm:
    """Calls the tool that the user names."""

    async def stream(self, messages, tools=()):
        last = messages[-1]
        is_tool = last.role == "user" and last.text in [tool.name for tool in tools]
        yield ToolCall(new_id("call"), last.text, '{"city": "Leeds"}') if is_tool else "It rains."


class InstantTts:
    async def stream(self, text, context=""):
        yield Speech(np.full(CALL_RATE // 50, 0.3, np.float32), CALL_RATE)


async def awaited(city: str) -> str:
    return f"Rain in {city}."


def threaded(city: str) -> str:
    return f"Rain in {city}."


async def first_audio_ms(toolbox, question, turns):
    settings, sent, waits = load_settings(overrides=["turn.model=", "speech.cache_mb=0"]), asyncio.Queue(), []
    async with open_engines(settings, OwnEngines(object(), InstantLlm(), InstantTts())) as engines:
        session = Session(replace(engines, tools=toolbox), settings, LoopbackTransport(sent.put_nowait))
        for _ in range(turns):
            session.add_message(Message("user", question), new_id("item"))
            began = time.perf_counter()
            session.reply()
            while not isinstance(await sent.get(), events.ReplyAudio):
                pass
            waits.append(1000 * (time.perf_counter() - began))
            while not isinstance(await sent.get(), events.TurnTraced):
                pass
        await session.close()
    return waits


async def main(turns):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    both = Toolbox(map(function_tool, (awaited, threaded)))
    cases = [
        ("no tools", Toolbox(), "Hello"),
        ("tools offered, none called", both, "Hello"),
        ("an async function called", both, "awaited"),
        ("a plain function called", both, "threaded"),
    ]
    print(f"From the request to the first audio packet, over one call of {turns} turns")
    for name, toolbox, question in cases:
        waits = await first_audio_ms(toolbox, question, turns)
        print(f"{name:<28} p50 {statistics.median(waits):5.2f} ms   p95 {np.percentile(waits, 95):5.2f} ms")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 60))
