"""`antiphon replay`"""

import asyncio
import json
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from antiphon.audio.pcm import CALL_RATE, Samples
from antiphon.dialog.rules import RULES
from antiphon.printable import printable
from antiphon.settings import Settings, TraceSettings
from antiphon.trace.record import Record
from antiphon_app.evals.from_recording import write_scenario
from antiphon_app.replay.recording import Recording, find_journal, read_recording
from antiphon_app.replay.rerun import Redecided, redecide, rehear, side_by_side
from antiphon_app.report.turns import as_turn
from antiphon_app.startup import start_runtime


def run(args: Namespace, settings: Settings) -> int:
    recording = read_recording(find_journal(args.recording, settings.traces.dir.expanduser()))
    if args.scenario:
        turns = write_scenario(list(map(as_turn, recording.traces)), recording.microphone, args.scenario)
        print(f"Wrote {turns} turns. Edit what they expect, and then: antiphon eval {args.scenario}")
        return 0
    if args.audio or any(not given.startswith(("traces.", "log.")) for given in args.set):
        _compare(recording, settings, args.json)
        return 0
    return _check(recording, args.json)


def _check(recording: Recording, as_json: bool) -> int:
    steps = list(redecide(recording))
    changed = [step for step in steps if not step.is_same]
    has_other_rules = recording.rules != RULES
    if as_json:
        differences = [{"at_ms": s.step.at_ms, "recorded": s.step.effects, "now": s.effects} for s in changed]
        print(json.dumps({"steps": len(steps), "differences": differences, "rules_changed": has_other_rules}))
    else:
        print(*(printable(_describe(step)) for step in steps if step.effects or not step.is_same), sep="\n")
        print(f"\n{len(steps) - len(changed)} of {len(steps)} decisions are as recorded.")
        if has_other_rules:
            print("The turn-taking rules have changed since this call was recorded, so decisions may differ.")
    return 1 if changed and not has_other_rules else 0


def _describe(step: Redecided) -> str:
    def named(effects: list[Record]) -> str:
        return ", ".join(f"{each['type']} {each.get('outcome', '')}".strip() for each in effects) or "nothing"

    fact = step.step.fact
    told = f"{type(fact).__name__} {fact.text!r}" if hasattr(fact, "text") else type(fact).__name__
    line = f"{step.step.at_ms / 1000:8.2f} s  {step.state.floor:<9}{told} -> {named(step.effects)}"
    return line if step.is_same else f"{line}   (recorded: {named(step.step.effects)})"


def _compare(recording: Recording, settings: Settings, as_json: bool) -> None:
    microphone = recording.microphone()
    print(f"Playing {len(microphone) / CALL_RATE:.0f} s of audio in real time.", file=sys.stderr)
    pairs = list(side_by_side(recording.traces, asyncio.run(_rerun(microphone, settings))))
    if as_json:
        print(json.dumps([{"recorded": before, "now": after} for before, after in pairs]))
        return
    for before, after in pairs:
        at_s = (before or after or {})["recording"]["zero_ms"] / 1000
        print(f"At {at_s:.1f} s{printable(_change(before, after))}")
        print(f"  recorded  {_summary(before)}\n  now       {_summary(after)}")


async def _rerun(microphone: Samples, settings: Settings) -> list[Record]:
    # Recorded too, since that is what places each turn in the audio; but not among the user's own traces.
    with tempfile.TemporaryDirectory() as scratch:
        traces = TraceSettings(dir=Path(scratch), record=True)
        async with start_runtime(settings.model_copy(update={"traces": traces})) as runtime:
            return await rehear(runtime.new_session, microphone)


def _summary(trace: Record | None) -> str:
    if trace is None:
        return "no turn ended here"
    wait = "" if trace["first_audio_ms"] is None else f"{trace['first_audio_ms']:.0f} ms"
    said = f"{trace['transcript'] or ''!r} -> {trace['reply'] or ''!r}"
    return f"{printable(trace['outcome']):<12}{wait:>8}  {said}"


def _change(before: Record | None, after: Record | None) -> str:
    if not (before and after and before["stages"] and after["stages"]):
        return ""
    moved = {stage: ms - before["stages"].get(stage, 0) for stage, ms in after["stages"].items()}
    stages = ", ".join(f"{stage} {ms:+.0f}" for stage, ms in moved.items() if abs(ms) >= 20)
    return f": first audio {after['first_audio_ms'] - before['first_audio_ms']:+.0f} ms" + (
        stages and f" ({stages})"
    )
