"""Records for the tests: made up, or from calls in virtual time."""

import asyncio
import json
from contextlib import closing, nullcontext

from antiphon.errors import EngineError
from antiphon.messages import ToolCall
from antiphon.settings import TraceSettings
from antiphon.trace.store import TraceStore
from antiphon_app.cli.main import main
from tests.support.caller import call
from tests.support.fakes import FakeLlm, FakeTools
from tests.support.virtual_time import VirtualTimeLoop

BOOK = ToolCall("call_1", "book", "{}")
STORY = "This is one sentence of a story. " * 3


def record(turn=1, outcome="completed", call_id="call_abc123", fields=(), **stages):
    """With only what the format requires, and `fields`."""
    first_audio = sum(stages.values()) if stages else None
    required = {"version": 1, "call_id": call_id, "turn": turn, "outcome": outcome}
    return required | {"first_audio_ms": first_audio, "stages": stages} | dict(fields)


def span(name, start, end, discarded=False, **notes):
    return {"name": name, "start_ms": start, "end_ms": end, "discarded": discarded, "notes": notes}


def save(path, records):
    path.write_text("".join(json.dumps(each) + "\n" for each in records), encoding="utf-8")
    return path


def traces(capsys, *arguments):
    """Runs the command, and returns its status, output and complaints."""
    capsys.readouterr()
    status = main(["traces", *map(str, arguments)])
    return status, *capsys.readouterr()


async def spoken_turn(*overrides, words="tell me the time", **engines):
    async with call(*overrides, **engines) as caller:
        await asyncio.sleep(0.5)
        await caller.say(words)
        await caller.settle()
    return caller.traces[0]


def eventful_call(folder=None, *overrides):
    """The traces of a call with, in order: a greeting that is interrupted, a plain answer, a slow tool,
    another after "One moment", a cut-in, its whole turn, a failure and a typed turn.
    """

    async def hold(store):
        llm = FakeLlm()
        given = ("llm.greeting=Hello and welcome to the booking line of the theatre.", *overrides)
        async with call(*given, llm=llm, tools=FakeTools(delay=3), traces=store) as caller:

            async def ask(words, *replies):
                llm.replies = list(replies)
                await caller.say(words)
                await caller.settle()

            await caller.hear_reply_for(1.5)
            await ask("What time is it?", "It is noon.")
            await ask("Can you book it?", [BOOK], "It is booked.")
            await ask("Can you book more?", ["One moment. ", BOOK], "That is booked too.")
            llm.replies = [STORY]
            await caller.say("Can you tell me?")
            await caller.hear_reply_for(0.1)
            await ask("about the play please", "It is a comedy.")
            await ask("What time is it?", [EngineError("llm: it broke")])
            llm.replies = ["Goodbye."]
            caller.type("Thanks")
            await caller.settle()
        return caller.traces

    with (
        closing(TraceStore(TraceSettings(dir=folder))) if folder else nullcontext() as store,
        asyncio.Runner(loop_factory=VirtualTimeLoop) as runner,
    ):
        return runner.run(hold(store))
