"""Fits the endpointer's weights on half of the speakers, and simulates whole calls with the other half.

    python benchmarks/endpointing.py FOLDER... --cache pauses.json [--set turn.model=FILE]

Each folder has a manifest.jsonl whose rows give `file`, `turn_end_s` or `speech_end_s`, and perhaps
`speaker`. One speaker's rows, in order, make one call. Fitting needs SciPy.
"""

import argparse
import asyncio
import json
import zlib
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from antiphon.audio.files import read_audio
from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE
from antiphon.config import load_settings
from antiphon.dialog.cues import Evidence, is_dictating
from antiphon.dialog.endpointer import WEIGHTS, Endpointing
from antiphon.dialog.pauses import Pause, PauseProfile, between_words, longest_s
from antiphon.dialog.pausing import NOTICED_PAUSE_S
from antiphon.dialog.words import tokens, words_for
from antiphon.engines.asr.whisper.engine import WhisperAsr
from antiphon.engines.asr.whisper.fetch import fetch_whisper
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.specs import fetch_model
from antiphon.engines.turn.smart_turn import SmartTurn
from antiphon.listen.audio_input import AudioInput
from antiphon.listen.clock import InputClock
from antiphon.listen.completeness import completeness
from antiphon.listen.listener import PRE_ROLL, SPECULATIVE_PAUSE_S
from antiphon.listen.vad.detector import VoiceDetector
from antiphon.listen.vad.silero import Silero

COMPUTE_S = 0.4  # no reply is audible sooner
CUT_IN_COSTS_S = 3.0  # of waiting
BLUR_S = 0.08  # makes the loss smooth
PULL = 0.15  # towards PRIOR, since some cues are rare
# A weight stays within a factor of two of these, so that one corpus's habits cannot turn a cue around.
PRIOR = {
    "voice": 0.09,
    "question": -0.15,
    "finished words": -0.06,
    "unfinished words": 0.18,
    "trailing word": 0.8,
    "introduction": 1.2,
    "greeting": 0.35,
    "acknowledgement": 0.4,
    "fragment": 0.2,
}
WORDS = words_for("en")


def pauses_in(heard_in, audio):
    """(start of the speech, end of the voice, seconds until it came back) for each pause."""
    start = end = None
    for voiced in heard_in.hear(audio, 0):
        if voiced:
            if end and heard_in.position - end >= NOTICED_PAUSE_S * LISTEN_RATE:
                yield start, end, (heard_in.position - end) / LISTEN_RATE
            start, end = max(0, voiced.start - PRE_ROLL) if start is None else start, voiced.end
    if end:
        yield start, end, None


def calls_in(folder, most):
    calls = defaultdict(list)
    for row in map(json.loads, (folder / "manifest.jsonl").read_text().splitlines()):
        calls[row.get("speaker") or row["file"]].append(row)
    return list(calls.items())[:: max(1, len(calls) // most)]


async def collect(folders, settings, most):
    """What the listener would know at every pause of every call."""
    store, scheduler, silero = ModelStore(settings.models.dir), Scheduler(), Silero()
    asr = WhisperAsr(fetch_whisper(settings.asr, store), settings.asr, scheduler)
    model = SmartTurn(fetch_model("turn", settings, store), scheduler)

    async def examine(folder, row):
        audio = np.pad(read_audio(folder / row["file"], CALL_RATE), CALL_RATE)
        audio += np.random.default_rng(0).normal(0, 5e-4, len(audio)).astype(np.float32)
        heard_in = AudioInput(VoiceDetector(silero.stream()), None, InputClock(0))
        turn_end, pauses, text = 1 + (row.get("turn_end_s") or row["speech_end_s"]), [], ""
        for start, end, length in pauses_in(heard_in, audio):
            pauses.append({"left": turn_end - end / LISTEN_RATE, "length": length, "text": None})
            if length is None or length >= COMPUTE_S:
                heard = heard_in.cut(start, end + round(SPECULATIVE_PAUSE_S * LISTEN_RATE))
                text = (await asr.transcribe(heard, text)).text
                pauses[-1] |= {"text": text, "score": await model.score(heard)}
        return pauses

    calls = []
    for folder in folders:
        for speaker, rows in calls_in(folder, most):
            turns = await asyncio.gather(*(examine(folder, row) for row in rows))
            calls.append({"set": folder.name, "fit": zlib.crc32(speaker.encode()) % 2 == 0, "turns": turns})
    return calls


def chances(call, with_model, endpointer):
    """For each turn, every pause at which it could end: what is known there, and what follows."""
    profile = PauseProfile()
    for turn in call["turns"]:
        found, earlier, text = [], [], ""
        for pause in turn:
            said = tokens(text := text if pause["text"] is None else pause["text"])
            if pause["text"]:
                score = pause["score"] if with_model and endpointer.consults_model(profile) else None
                evidence = Evidence(text, score, completeness(text, asked=False))
                so_far_s = longest_s(between_words(earlier, len(said)))
                found.append((evidence, profile, so_far_s, pause["length"] or np.inf, pause["left"]))
            if pause["length"]:
                words = None if pause["text"] is None else len(said)
                earlier.append(Pause(pause["length"], words, bool(words) and is_dictating(text, WORDS)))
        yield found
        profile = profile.after_turn(earlier, len(tokens(text)), is_dictating(text, WORDS))


def outcomes(turn, endpointer):
    """(seconds of silence before a reply would be heard, length of the pause, speech left) at each pause."""
    for evidence, profile, so_far_s, length, left in turn:
        yield max(endpointer.wait(evidence, WORDS, profile, so_far_s).seconds, COMPUTE_S), length, left


def fit(turns, endpointer):
    """Lowers the mean wait plus a price for each cut-in. Leaves the result in WEIGHTS."""
    prior = np.array(list(PRIOR.values()))

    def loss(weights):
        WEIGHTS.update(zip(PRIOR, weights, strict=True))
        total = 0
        for turn in turns:
            reached = 1
            for wait, length, left in outcomes(turn, endpointer):
                ends = expit((length - wait) / BLUR_S)
                total += reached * ends * (wait - left if wait > left else CUT_IN_COSTS_S + wait)
                reached *= 1 - ends
        return total / len(turns) + PULL * ((weights - prior) ** 2).sum()

    bounds = [sorted((weight / 2, weight * 2)) for weight in prior]
    best = minimize(loss, prior, method="L-BFGS-B", bounds=bounds, options={"eps": 0.005, "maxiter": 6}).x
    WEIGHTS.update(zip(PRIOR, best.round(2).tolist(), strict=True))


def simulate(turns, endpointer):
    firsts = (
        next((w - left for w, length, left in outcomes(t, endpointer) if w < length), None) for t in turns
    )
    waits = [wait for wait in firsts if wait is not None]
    answered = [wait for wait in waits if wait > 0]
    return (
        f"{len(waits) - len(answered):3} of {len(turns):3} cut into, mean {np.mean(answered) * 1000:4.0f} ms"
    )


def report(calls, endpointer):
    for name in dict.fromkeys(call["set"] for call in calls):
        for with_model, learns in ((True, True), (False, True), (True, False)):
            variant = replace(endpointer, learns=learns)
            turns = [t for call in calls if call["set"] == name for t in chances(call, with_model, variant)]
            print(f"  {name:10} model {with_model:d} learning {learns:d}  {simulate(turns, variant)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--calls", type=int, default=100, help="about the most to take from each folder")
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    settings = load_settings(overrides=args.set)
    if not args.cache.exists():
        args.cache.write_text(json.dumps(asyncio.run(collect(args.folders, settings, args.calls))))
    calls, endpointer = json.loads(args.cache.read_text()), Endpointing.of(settings.turn, has_model=True)
    held_out = [call for call in calls if not call["fit"]]
    print("shipped:", WEIGHTS)
    report(held_out, endpointer)
    fitting = [call for call in calls if call["fit"]]
    fit(
        [t for call in fitting for model in (True, False) for t in chances(call, model, endpointer)],
        endpointer,
    )
    print("fitted:", WEIGHTS)
    report(held_out, endpointer)


if __name__ == "__main__":
    main()
