"""The streaming engines against the tests' stand-ins, on loopback.

    python -m benchmarks.streaming

Each recogniser's stand-in finishes 50 ms after a flush.
"""

import asyncio

from antiphon import events
from antiphon_app.logs import configure_logs
from tests.support.caller import call, settings_with
from tests.support.fakes import FakeLlm
from tests.support.services import ASR_TALKS, TTS_TALKS, serving

STORY = "Once upon a time there lived an old queen."


async def transcript_ms(talk, seconds):
    """From the flush, and from the end of speech."""
    async with serving(talk) as service, call(*service.settings, asr=service.ear) as caller:
        service.finishes_s = 0.05
        await caller.say("what time is it?", seconds)
        await caller.until(events.TurnTraced)
    asr = [span for span in caller.traces[0]["spans"] if span["name"] == "asr"][-1]
    return f"{asr['end_ms'] - asr['start_ms']:.0f} / {asr['end_ms']:.0f} ms after {seconds} s"


async def cancel_ms(talk):
    """From the reply's end at the verdict, to the service's stopping."""
    async with (
        serving(talk) as service,
        call(*service.settings, "speech.cache_mb=0", llm=FakeLlm(STORY, "No.")) as caller,
    ):
        service.finishes_s = 0.28
        caller.type("A story")
        await caller.hear_reply_for(0.4)
        await caller.say("stop", 0.4)
        await caller.settle()
        opened_at = asyncio.get_running_loop().time() - caller.now
        took_s = service.cancelled_at[0] - opened_at - caller.time_of(events.ReplyEnded)
    return f"cancelled in {1000 * took_s:.1f} ms"


async def main():
    configure_logs(settings_with("log.level=error").log)
    for talk in ASR_TALKS:
        print(
            f"{talk.__name__:12}",
            await transcript_ms(talk, 2),
            await transcript_ms(talk, 30),
            sep="  ",
            flush=True,
        )
    for talk in TTS_TALKS:
        print(f"{talk.__name__:12}", await cancel_ms(talk), sep="  ", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
