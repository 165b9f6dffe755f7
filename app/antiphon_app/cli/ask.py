"""`antiphon ask`: one spoken turn from a file."""

import asyncio
import json
import sys
from argparse import Namespace
from functools import partial

from antiphon.audio.pcm import CALL_RATE, to_wav
from antiphon.errors import AudioError
from antiphon.printable import printable
from antiphon.settings import Settings
from antiphon.trace.record import Record
from antiphon_app.output_files import replacing
from antiphon_app.simulate.asking import Answer, LongQuestion, Question, ask_aloud, read_question, synthesise
from antiphon_app.startup import start_runtime

SAMPLE_QUESTIONS = {
    "de": "Welcher Planet ist der größte?",
    "en": "Which planet is the largest?",
    "es": "¿Cuál es el planeta más grande?",
    "fr": "Quelle est la plus grande planète ?",
    "zh": "年假怎么申请？",
}

STAGE_NAMES = {
    "endpoint": "waiting for the turn to end",
    "queue": "between stages",
    "asr": "transcription",
    "llm": "first token",
    "chunk": "first speakable text",
    "tool": "tools",
    "tts": "first audio packet",
    "network": "network",
    "playout": "playout",
}


def run(args: Namespace, settings: Settings) -> None:
    question = read_question(args.audio) if args.audio else None
    if args.out and (args.out.is_dir() or not args.out.parent.is_dir()):
        raise AudioError(f"cannot write {args.out}; --out takes a file in a folder that exists")
    answer = asyncio.run(_ask(question, settings))
    if args.json:
        print(json.dumps({"transcript": answer.transcript, "reply": answer.reply, "trace": answer.trace}))
    else:
        print(f"You:      {printable(answer.transcript)}\nAntiphon: {printable(answer.reply)}\n")
        print(_timing(answer.trace))
    if args.out:
        with replacing(args.out, "--out") as file:
            file.write(to_wav(answer.audio, CALL_RATE))


async def _ask(question: Question | LongQuestion | None, settings: Settings) -> Answer:
    async with start_runtime(settings) as runtime:
        if question is None:
            text = SAMPLE_QUESTIONS.get(settings.tts.language, SAMPLE_QUESTIONS["en"])
            question = Question(await synthesise(runtime.engines.tts, text), "the sample question")
        return await ask_aloud(runtime, question, partial(_show_progress, question))


def _show_progress(question: Question | LongQuestion, done_s: float) -> None:
    assert isinstance(question, LongQuestion)
    end = "\r" if sys.stderr.isatty() and done_s < question.seconds - 1 else "\n"
    print(f"Transcribed {done_s / 60:.1f} of {question.seconds / 60:.1f} minutes", end=end, file=sys.stderr)


def _timing(trace: Record) -> str:
    """Stages overlap, so each has a time that it took and a time that it made the user wait."""
    if trace["first_audio_ms"] is None:
        return "Nothing audible was said."
    took = {
        s["name"]: s["end_ms"] - s["start_ms"] for s in trace["spans"] if s["end_ms"] and not s["discarded"]
    }
    lines = [f"{'':38}{'took':>6}{'waited':>10}"]
    for stage, waited in trace["stages"].items():
        lines.append(
            f"{stage:<10}{STAGE_NAMES.get(stage, ''):<28}{took.get(stage, waited):6.0f}{waited:10.0f} ms"
        )
    return "\n".join(
        [*lines, f"{'first audio, from the end of speech':<44}{trace['first_audio_ms']:10.0f} ms"]
    )
