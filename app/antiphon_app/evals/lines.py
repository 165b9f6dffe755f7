"""How a scenario reaches an assistant: within this process, or over the Realtime protocol."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, Protocol

from antiphon.audio.pcm import CALL_RATE
from antiphon.engines.protocols import ToolSpec
from antiphon.errors import AntiphonError
from antiphon.tools.toolbox import Tool
from antiphon_app.evals.checks import Happened
from antiphon_app.evals.scenario import Scenario, StandIn, Turn
from antiphon_app.evals.sounds import Sound
from antiphon_app.simulate.dialogue import PATIENCE_S, Dialogue
from antiphon_app.simulate.microphone import Lag
from antiphon_app.simulate.realtime_caller import RealtimeCaller, Target, place_call
from antiphon_app.startup import Runtime

GREETS_WITHIN_S = 1.0
ANSWERS_WITHIN_S = 15
OVER_AFTER_S = 0.7  # of quiet; a server may follow one response with another, or hang up


class Line(Protocol):
    async def opening(self) -> Happened: ...

    async def take_turn(self, turn: Turn, sound: Sound | None, listen_s: float | None) -> Happened:
        """With `listen_s` it returns once that much of the reply has played."""


@asynccontextmanager
async def local_line(runtime: Runtime, scenario: Scenario) -> AsyncIterator[Line]:
    toolbox = runtime.engines.tools
    replaced = [
        _tool(name, given)
        for name, given in scenario.tools.items()
        if name in toolbox or not given.description
    ]
    added = [
        _tool(name, given)
        for name, given in scenario.tools.items()
        if name not in toolbox and given.description
    ]
    toolbox = toolbox.with_stand_ins(replaced)
    engines = replace(runtime.engines, tools=toolbox.with_only([*toolbox.tools, *added]))
    async with Dialogue(
        replace(runtime, engines=engines), scenario.metadata, scenario.is_aloud
    ).held() as dialogue:
        yield _LocalLine(dialogue, runtime)
    await runtime.observers_caught_up()


@asynccontextmanager
async def remote_line(target: Target, scenario: Scenario) -> AsyncIterator[Line]:
    url = target.url.update_query({name: str(value) for name, value in scenario.metadata.items()})
    async with place_call(replace(target, url=url), Lag()) as caller:
        specs = [_tool(name, given).spec for name, given in scenario.tools.items() if given.description]
        await caller.offer_tools(specs, {name: given.result for name, given in scenario.tools.items()})
        yield _RemoteLine(caller)


def _tool(name: str, given: StandIn) -> Tool:
    async def run(_: dict[str, Any]) -> str:
        return given.result

    return Tool(ToolSpec(name, given.description, given.json_schema), run, "the scenario")


class _LocalLine:
    def __init__(self, dialogue: Dialogue, runtime: Runtime) -> None:
        self._dialogue = dialogue
        self._traces = runtime.settings.traces.dir

    async def opening(self) -> Happened:
        return Happened(self._dialogue.opening, hung_up=self._dialogue.call.has_ended)

    async def take_turn(self, turn: Turn, sound: Sound | None, listen_s: float | None) -> Happened:
        dialogue = self._dialogue
        dialogue.room = sound.room if sound else None
        if turn.silence_s:
            answer = await dialogue.stay_silent(turn.silence_s)
        else:
            answer = await dialogue.take_turn(sound.audio if sound else turn.text or "", listen_s)
        trace = answer.trace
        return Happened(
            answer.reply,
            answer.tool_calls,
            dialogue.call.has_ended,
            trace.get("first_audio_ms"),
            trace.get("error") if trace.get("outcome") == "failed" else None,
            answer.transcript,
            f"antiphon traces {self._traces} --turn {trace['call_id']}-{trace['turn']}" if trace else None,
        )


class _RemoteLine:
    def __init__(self, caller: RealtimeCaller) -> None:
        self._caller = caller

    async def opening(self) -> Happened:
        return await self._listen(self._caller.now(), GREETS_WITHIN_S, None)

    async def take_turn(self, turn: Turn, sound: Sound | None, listen_s: float | None) -> Happened:
        caller = self._caller
        for record in (caller.captions, caller.transcripts, caller.errors, caller.tool_calls):
            record.clear()
        caller.microphone.room = sound.room if sound else None
        ended = caller.now()
        if sound:
            began = caller.microphone.say(sound.audio)
            ended = began + sound.speech_end_s
            await asyncio.sleep(began + len(sound.audio) / CALL_RATE - caller.now())
        elif turn.text:
            await caller.type(turn.text)
        else:
            await caller.until(lambda: False, ended + (turn.silence_s or 0))
        return await self._listen(ended, 0 if turn.silence_s else ANSWERS_WITHIN_S, listen_s)

    async def _listen(self, since: float, patience_s: float, listen_s: float | None) -> Happened:
        caller = self._caller

        def heard_at() -> float | None:
            return next(
                (one.heard_at for one in caller.loudspeaker.replies if (one.heard_at or 0) > since), None
            )

        def is_over() -> bool:
            quiet_since = max(caller.loudspeaker.ends_at, caller.responded_at)
            return not caller.is_responding and caller.now() > quiet_since + OVER_AFTER_S

        await caller.until(lambda: heard_at() or caller.errors, caller.now() + patience_s)
        await caller.until(is_over, caller.now() + (PATIENCE_S if listen_s is None else listen_s))
        if listen_s is None and caller.is_open and not is_over():
            raise AntiphonError(f"the server was still answering after {PATIENCE_S} s")
        heard = heard_at()
        return Happened(
            " ".join(caption.strip() for caption in caller.captions.values()),
            tuple(caller.tool_calls),
            not caller.is_open,
            heard and (heard - since) * 1000,
            next((error for error in caller.errors if error != caller.HUNG_UP), None),
            " ".join(caller.transcripts),
            caller.id and f"antiphon traces --call {caller.id}, on the server",
        )
