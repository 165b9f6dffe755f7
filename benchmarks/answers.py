"""Scores the assistant's answers and tool decisions in typed calls, beside the speed of its LLM.

    python benchmarks/answers.py [--half held_out|tuning] [--config NAME] [--set KEY=VALUE] [--show]

The turns are in answers_data/. A reply is judged by patterns, so read a few with --show as well.
"""

import argparse
import asyncio
import json
import re
import tomllib
from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median

from antiphon import events
from antiphon.audio.pcm import silence
from antiphon.config import load_settings
from antiphon.engines.loader import OwnEngines
from antiphon.engines.protocols import Speech, ToolSpec, Transcript
from antiphon.ids import new_id
from antiphon.messages import Message
from antiphon.tools.toolbox import Tool, Toolbox
from antiphon_app.logs import configure_logs
from antiphon_app.simulate.caller import LoopbackCaller
from antiphon_app.startup import start_runtime

ADMITS = (
    r"can't|cannot|can not|unable|not able|don't (have|know)|do not (have|know)|no (way|access)|not capable"
)
LOCKED_AFTER = 3  # identical replies running, to different questions that it could have answered


class Unused:
    """Stands in for the ASR and the TTS, which typed calls do not need."""

    async def transcribe(self, audio, prefix=""):
        return Transcript("")

    async def stream(self, text, context=""):
        yield Speech(silence(240), 24_000)


def tool_of(name, given):
    async def run(_):
        return given["result"]

    properties = given.get("parameters", {})
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return Tool(ToolSpec(name, given["description"], schema), run, "the benchmark")


def with_the_clock(pattern, began):
    now = datetime.now()
    times = "|".join(f"{at.hour % 12 or 12}:{at:%M}" for at in (began, now))
    days = {"weekday": f"{now:%A}", "tomorrow": f"{now + timedelta(1):%A}", "month": f"{now:%B}"}
    return pattern.format(time=times, day=now.day, year=now.year, **days)


def is_decided_right(turn, calls):
    return [call.name for call in calls] == ([turn["calls"]] if "calls" in turn else [])


def is_right(turn, reply, calls, began):
    def has(pattern, text=reply):
        return bool(re.search(pattern, text.replace("’", "'"), re.IGNORECASE))

    if not (reply and is_decided_right(turn, calls)):
        return False
    arguments = json.loads(calls[0].arguments) if calls and calls[0].is_well_formed else {}
    return (
        all(has(pattern, str(arguments.get(name))) for name, pattern in turn.get("with", {}).items())
        and has(with_the_clock(turn.get("has", ""), began))
        and not ("lacks" in turn and has(turn["lacks"]))
        and (has(ADMITS) or not turn.get("cannot"))
    )


async def hold_call(runtime, call, data):
    """Yields each turn with its reply, its tool calls, when it began and its trace."""
    tools = Toolbox(tool_of(name, data["tools"][name]) for name in call.get("tools", ()))
    caller = LoopbackCaller(replace(runtime, engines=replace(runtime.engines, tools=tools)).new_session)
    async with caller.calling(microphone=False):
        session = caller.session
        instructions = data["instructions"].get(call.get("instructions"), session.options.reply.instructions)
        session.configure(
            replace(
                session.options, reply=replace(session.options.reply, instructions=instructions, spoken=False)
            )
        )
        for turn in call["turns"]:
            caller.log.clear()
            began = datetime.now()
            session.add_message(Message("user", turn["say"]), new_id("item"))
            session.reply()
            await caller.until(lambda: caller.seen(events.TurnTraced))
            calls = [event.call for event in caller.seen(events.ToolStarted)]
            yield (
                turn,
                caller.seen(events.ReplyEnded)[-1].heard,
                calls,
                began,
                caller.seen(events.TurnTraced)[0].record,
            )


async def score(settings, data, kinds, shows):
    marks, locked, first_tokens, rates = defaultdict(list), 0, [], []
    async with start_runtime(settings, OwnEngines(asr=Unused(), tts=Unused())) as runtime:
        for call in (call for call in data["calls"] if not kinds or call["kind"] in kinds):
            wrong = []
            async for turn, reply, calls, began, trace in hold_call(runtime, call, data):
                right = is_right(turn, reply, calls, began)
                marks[call["kind"]].append(right)
                marks["all turns"].append(right)
                if "tools" in call:
                    marks["calls wanted" if "calls" in turn else "calls not wanted"].append(
                        is_decided_right(turn, calls)
                    )
                wrong = [] if right else [*(text for text in wrong if text == reply), reply]
                locked += len(wrong) == LOCKED_AFTER
                first_tokens.append(trace["metrics"]["llm_first_token_ms"])
                rates.append(trace["metrics"]["llm_tokens_per_s"])
                if shows:
                    made = "".join(f" [{one.name} {one.arguments}]" for one in calls)
                    print(f"{'ok   ' if right else 'WRONG'} {turn['say']}{made} -> {reply!r}", flush=True)
    for name, rights in sorted(marks.items()):
        print(f"{name:18}{sum(rights):4} of {len(rights):3}{100 * sum(rights) / len(rights):6.0f} %")
    print(f"locked onto a sentence: {locked} times")
    first_ms, rate = (median(filter(None, figures)) for figures in (first_tokens, rates))
    print(f"median first token {first_ms:.0f} ms, {rate:.0f} tokens a second")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--half", choices=["held_out", "tuning"], default="held_out")
    parser.add_argument("--kind", action="append", help="only calls of this kind, such as tools")
    parser.add_argument("--config", action="append", default=[])
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--show", action="store_true", help="print every turn")
    args = parser.parse_args()
    settings = load_settings(args.config, ["turn.model=", "log.level=warning", *args.set])
    configure_logs(settings.log)
    data = tomllib.loads((Path(__file__).with_name("answers_data") / f"{args.half}.toml").read_text("utf-8"))
    asyncio.run(score(settings, data, args.kind, args.show))


if __name__ == "__main__":
    main()
