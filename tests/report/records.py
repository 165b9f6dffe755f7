"""Records for the tests: made up, or from calls in virtual time."""

import asyncio
import json

from antiphon_app.cli.main import main
from tests.support.caller import call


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
