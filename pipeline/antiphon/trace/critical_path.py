"""Charges every millisecond of a turn's wait to the one stage that was holding the reply up."""

from collections.abc import Iterable

from antiphon.trace.timeline import Span

STAGES = ("endpoint", "queue", "asr", "llm", "chunk", "tts", "playout")

# What each span may have had to wait for.
WAITS_FOR = {
    "playout": ("tts", "endpoint"),
    "tts": ("chunk",),
    "chunk": ("llm", "endpoint"),
    "llm": ("asr", "endpoint"),
    "asr": ("pause", "endpoint"),
}
CHARGED_TO = {"pause": "endpoint"}  # the silence before transcription starts is the endpointer's


def critical_path(spans: Iterable[Span], origin: float, first_audio: float) -> dict[str, float]:
    """Seconds per stage. Walks back from first audio, always through the dependency that finished last."""
    finished = [(span.end, span) for span in spans if span.end is not None and not span.discarded]
    stages = dict.fromkeys(STAGES, 0.0)
    now, candidates = first_audio, tuple[str, ...](["playout"])
    while now > origin:
        before = [(end, span) for end, span in finished if span.name in candidates and origin < end <= now]
        if not before:
            break
        end, span = max(before, key=lambda pair: pair[0])
        stage, start = CHARGED_TO.get(span.name, span.name), max(span.start, origin)
        stages["queue"] += now - end
        stages[stage] = stages.get(stage, 0.0) + end - start
        now, candidates = start, WAITS_FOR.get(span.name, ())
    stages["queue"] += now - origin
    return stages
