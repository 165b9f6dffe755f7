"""Holds one call that draws every kind of server event, and lists the fields of events and traces.

It uses the public surface alone, so it runs on any build. At a release, save its output as the pin:

python -m tests.release.wire_call > tests/release/COMMIT/wire.json
"""

import asyncio
import json
import tempfile
import wave
from pathlib import Path

import numpy as np
from structlog.testing import capture_logs

from antiphon import Assistant, ToolCall, Transcript
from tests.server.clients import AUDIO, dialled, eventually, free_port
from tests.support.fakes import FakeAsr, FakeLlm, FakeTts

STORY = "Once upon a time there was a very long story that went on and on."
SETTINGS = {"turn.model": "", "turn.echo_guard": False, "asr.partials": True, "faults.apology": "Sorry."}


def question():
    """The caller's side of a pinned recording, which is synthesised speech."""
    (path,) = Path(__file__).parent.glob("c356357/traces/recordings/*.wav")
    with wave.open(str(path)) as file:
        return np.pad(np.frombuffer(file.readframes(file.getnframes()), "<i2")[::2] / 32768, (0, 48_000))


def paths(value, above):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{above} {key}"
            yield from paths(inner, f"{above} {key}")
    elif isinstance(value, list):
        for inner in value:
            yield from paths(inner, above)


def fields_of(events):
    found = {path for event in events for path in paths(event, event["type"]) if " spans notes " not in path}
    traces = [event["trace"] for event in events if event["type"] == "antiphon.trace"]
    return found | {f"span {span['name']}" for trace in traces for span in trace["spans"]}


async def converse(call):
    await call.send("antiphon.hello")
    await call.send("session.update", session={"tools": [{"type": "function", "name": "book"}]})
    await call.append(question())
    item = (await call.until(AUDIO))["item_id"]
    await asyncio.sleep(1)
    await call.send("antiphon.playback", item_id=item, played_ms=900)
    await call.until("antiphon.heard")
    await call.send("output_audio_buffer.clear")
    await call.send("conversation.item.truncate", item_id=item, content_index=0, audio_end_ms=400)
    await call.send("conversation.item.retrieve", item_id=item)
    await call.send("conversation.item.delete", item_id=item)
    await call.send("conversation.item.delete", item_id=item, event_id="again")
    await call.send("input_audio_buffer.clear")
    await call.until("input_audio_buffer.cleared")
    await call.ask("Book it.")
    answer = {"call_id": call.seen("response.function_call_arguments.done")[0]["call_id"], "output": "Done."}
    await call.send("conversation.item.create", item={"type": "function_call_output", **answer})
    await call.send("response.create", response={"output_modalities": ["text"]})
    await call.until("response.done")
    await call.ask("Fail.")
    await call.until("antiphon.trace")


async def hold_call():
    port, asr = free_port(), FakeAsr(delay=0)
    asr.transcribe = lambda audio, prefix="": asyncio.sleep(0, Transcript("Tell me a story."))
    llm = FakeLlm(STORY, [ToolCall("c", "book", "{}")], "Booked.", [ValueError("down")], first_token=0)
    with tempfile.TemporaryDirectory() as traces, capture_logs() as logs:
        settings = SETTINGS | {"server.port": port, "traces.dir": traces}
        assistant = Assistant(settings=settings, asr=asr, llm=llm, tts=FakeTts(delay=0))
        serving = asyncio.create_task(assistant.serve_async())
        await eventually(lambda: serving.done() or any(entry["event"] == "ready" for entry in logs))
        try:
            async with dialled(f"ws://127.0.0.1:{port}/v1/realtime") as call:
                await converse(call)
        finally:
            serving.cancel()
            await asyncio.wait([serving])
    return fields_of(call.events)


if __name__ == "__main__":
    print(json.dumps(sorted(asyncio.run(hold_call())), indent=1))
