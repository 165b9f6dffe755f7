"""The figures that explain a turn's stages. traces/README.md defines each."""

from antiphon.trace.timeline import Span, Timeline

COUNTS = ("underruns", "underrun_ms", "pauses", "drafts_discarded", "history_dropped")
FLAGS = ("cold_start", "heard_is_estimate", "prompt_shortened")
NOTED = (
    "first_partial_ms",
    "longest_chunk_gap_ms",
    "lowest_buffer_ms",
    "client_underruns",
    "barge_in_stop_ms",
    "cancel_to_released_ms",
    "round_trip_ms",
    "input_stall_ms",
    "concurrent_calls",
    "loop_lag_ms",
    "machine_load",
)
ENGINE_WORK = ("asr", "turn_model", "generation", "synthesis")


def measure(timeline: Timeline, zero: float) -> dict[str, object]:
    def finished(name: str) -> list[Span]:
        kept = (span for span in timeline.spans if span.name == name and not span.discarded)
        return [span for span in kept if span.end is not None and "unfinished" not in span.notes]

    def took_ms(name: str) -> float | None:
        return next((_ms(_length(span)) for span in finished(name)), None)

    generation = next((s for s in timeline.spans if s.name == "generation" and not s.discarded), Span("", 0))
    wasted = [span for span in timeline.spans if span.discarded and span.name in ENGINE_WORK]
    connecting = [float(span.notes["connect_ms"]) for span in timeline.spans if "connect_ms" in span.notes]
    return {
        "final_transcript_ms": next((_ms(s.start + _length(s) - zero) for s in finished("asr")), None),
        "llm_first_token_ms": took_ms("llm"),
        "llm_tokens_per_s": _rate(generation.marks),
        "tts_first_packet_ms": took_ms("tts"),
        "prompt_tokens": generation.notes.get("prompt_tokens"),
        "cached_tokens": generation.notes.get("cached_tokens"),
        "asr_rtf": _real_time_factor(finished("asr")),
        "tts_rtf": _real_time_factor(finished("synthesis")),
        "connect_ms": round(sum(connecting), 1),
        "wasted_ms": _ms(sum(map(_length, wasted))),
        **{name: timeline.notes.get(name, 0) for name in COUNTS},
        **{name: timeline.notes.get(name, False) for name in FLAGS},
        **{name: timeline.notes.get(name) for name in NOTED},
    }


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 1)


def _length(span: Span) -> float:
    return 0 if span.end is None else span.end - span.start


def _rate(marks: list[float]) -> float | None:
    """Over the first few tokens only: after those, the model is made to wait for playback."""
    early = marks[:20]
    return round((len(early) - 1) / (early[-1] - early[0]), 1) if early and early[-1] > early[0] else None


def _real_time_factor(spans: list[Span]) -> float | None:
    audio_ms = sum(float(span.notes.get("audio_ms", 0)) for span in spans)
    return round(sum(map(_length, spans)) * 1000 / audio_ms, 3) if audio_ms else None
