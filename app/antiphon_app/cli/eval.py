"""`antiphon eval`"""

import asyncio
import json
import runpy
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from antiphon.audio.pcm import Samples
from antiphon.config import load_settings
from antiphon.engines.loader import load_llm, load_tts, open_resources
from antiphon.engines.resilience.resilient import ResilientLlm, ResilientTts
from antiphon.errors import AntiphonError
from antiphon.messages import Message
from antiphon.settings import Settings
from antiphon_app.api.assistant import Assistant, written_by
from antiphon_app.evals.lines import local_line, remote_line
from antiphon_app.evals.results import Result, as_json, as_junit, as_table
from antiphon_app.evals.running import Rig, run_scenario
from antiphon_app.evals.scenario import Scenario, find_scenarios
from antiphon_app.output_files import replacing
from antiphon_app.simulate.asking import synthesise
from antiphon_app.simulate.realtime_caller import Target
from antiphon_app.startup import start_runtime
from antiphon_app.terminal.dialling import call_url


def run(args: Namespace, settings: Settings) -> int:
    if args.repeat < 1 or not 0 < args.pass_rate <= 1:
        raise AntiphonError("--repeat should be at least 1, and --pass-rate above 0 and at most 1")
    results = asyncio.run(_run_all(find_scenarios(args.paths), args, settings, args.app and _load(args.app)))
    print(json.dumps(as_json(results)) if args.json else as_table(results))
    if args.junit:
        with replacing(args.junit, "--junit") as file:
            file.write(as_junit(results))
    return 0 if all(result.passed for result in results) else 1


def _load(app: str) -> Assistant:
    """`app` is a Python file, perhaps followed by a colon and the name of its Assistant."""
    file, _, name = app.rpartition(":") if not app.endswith(".py") else (app, "", "")
    if not Path(file).is_file():
        raise AntiphonError(
            f"--app: {file or app} is not a file; name your program, as in app.py or app.py:assistant"
        )
    sys.path.insert(0, str(Path(file).resolve().parent))
    with Assistant._only_defining():
        names = runpy.run_path(file, run_name="antiphon_eval")
    found = [value for key, value in names.items() if isinstance(value, Assistant) and name in ("", key)]
    if len(found) != 1:
        raise AntiphonError(
            f"--app: {file} has {len(found)} such Assistants; name one, as in {file}:assistant"
        )
    return found[0]


async def _run_all(
    scenarios: Mapping[Path, Scenario], args: Namespace, settings: Settings, program: Assistant | None
) -> list[Result]:
    async with _rig(args, settings, program) as rig:
        return [
            Result(
                str(path),
                [await run_scenario(one, path.parent, rig) for _ in range(args.repeat)],
                args.pass_rate,
            )
            for path, one in scenarios.items()
        ]


@asynccontextmanager
async def _rig(args: Namespace, settings: Settings, program: Assistant | None) -> AsyncIterator[Rig]:
    """The caller's voice and the judge are the assistant's own engines, or else load when needed."""
    async with AsyncExitStack() as stack:
        resources = await stack.enter_async_context(open_resources(settings))
        tts: ResilientTts | None = None
        llm: ResilientLlm | None = None
        if args.url:
            dial = partial(remote_line, Target(call_url(args.url), settings.server.api_key))
        else:
            runtime = await stack.enter_async_context(
                program._running() if program else start_runtime(settings)
            )
            dial, tts, llm = (
                partial(local_line, runtime),
                runtime.engines.tts,
                None if args.judge else runtime.model,
            )

        async def speak(text: str) -> Samples:
            nonlocal tts
            tts = tts or await load_tts(settings, resources)
            return await synthesise(tts, text)

        async def judge(messages: list[Message]) -> str:
            nonlocal llm
            llm = llm or await load_llm(load_settings([args.judge]) if args.judge else settings, resources)
            return await written_by(llm, messages)

        yield Rig(dial, speak, judge)
