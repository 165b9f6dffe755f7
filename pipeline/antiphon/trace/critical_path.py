"""Charges every millisecond of a turn's wait to the one stage that was holding the reply up."""

from collections.abc import Sequence

from antiphon.trace.timeline import Span

STAGES = ("endpoint", "queue", "asr", "llm", "tool", "chunk", "tts", "network", "playout")

# What each span may have had to wait for. Of two that finish together, the first listed gets the blame.
WAITS_FOR = {
    "playout": ("downlink", "tts", "endpoint"),
    "downlink": ("tts", "endpoint"),
    "tts": ("chunk",),
    "chunk": ("llm", "endpoint", "uplink"),
    "llm": ("tool", "asr", "endpoint", "uplink"),
    "tool": ("generation", "endpoint"),
    "generation": ("tool", "asr", "endpoint", "uplink"),
    "asr": ("pause", "endpoint", "uplink"),
    "pause": ("uplink",),
    "endpoint": ("uplink",),
}
CHARGED_TO = {"pause": "endpoint", "generation": "llm", "uplink": "network", "downlink": "network"}


def critical_path(
    spans: Sequence[Span], zero: float, first_audio: float, silence_ends: float
) -> dict[str, float]:
    """Seconds per stage. Walks back from first audio, always through the dependency that finished last.

    `silence_ends` is when the endpointer had the silence that it asked for.
    """
    finished = [(span.end, span) for span in spans if span.end is not None and not span.discarded]
    stages = dict.fromkeys(STAGES, 0.0)
    now, candidates = first_audio, tuple[str, ...](["playout"])
    while before := [(end, span) for end, span in finished if span.name in candidates and zero < end <= now]:
        end, span = max(before, key=lambda pair: (pair[0], -candidates.index(pair[1].name)))
        finished.remove((end, span))  # work that took no time could be walked through for ever
        stage, start = CHARGED_TO.get(span.name, span.name), max(span.start, zero)
        waited_for = WAITS_FOR.get(span.name, ())
        late_words = [done for done, other in finished if other.name == "asr" and silence_ends < done <= end]
        if span.name == "endpoint" and late_words:  # the gate was waiting for the transcript, not for silence
            start, waited_for = max(late_words), ("asr",)
        queued = min(float(span.notes.get("queued_ms", 0)) / 1000, end - start)
        stages["queue"] += now - end + queued
        stages[stage] = stages.get(stage, 0.0) + end - start - queued
        now, candidates = start, waited_for
    stages["queue"] += now - zero
    if not any(span.name == "tool" for span in spans):
        del stages["tool"]
    return stages
