"""What an opened engine is and can do. The pipeline reads this, and guesses nothing from a name."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from antiphon.engines.runtime.job import Voicing
from antiphon.errors import RequestError

# Clients written for OpenAI ask for these, and some hang up on an error. Each means the configured voice.
ALIASES = frozenset(
    {"alloy", "ash", "ballad", "cedar", "coral", "echo", "fable", "marin", "nova", "onyx", "sage"}
    | {"shimmer", "verse"}
)
VOICES_NAMED = 12


@dataclass(frozen=True)
class VoiceTraits:
    """The voices, languages and speeds that a TTS engine offers."""

    voice: str | None = None  # the configured one
    voices: frozenset[str] = frozenset()  # others that a request may choose
    languages: frozenset[str] | None = None  # None where the engine cannot tell
    changes_speed: bool = False
    chunks_at_once: int = 1  # how many of one reply's chunks it gains from working on together
    uses_one_core: bool = False  # for each chunk, so an idle machine can take two at a time

    def voicing(self, voice: str | None = None, speed: float = 1.0, under: str = "") -> Voicing:
        """`under` is where the request holds these two fields, for the error."""
        if speed != 1 and not self.changes_speed:
            raise RequestError("invalid_value", "This voice has only one speed.", f"{under}speed")
        if voice in self.voices:
            return Voicing(voice, speed)
        if voice is None or voice == self.voice or voice in ALIASES:
            return Voicing(None, speed)
        known = sorted({self.voice or "alloy", *self.voices})
        choices = ", ".join(known[:VOICES_NAMED]) + (" and others" if known[VOICES_NAMED:] else "")
        raise RequestError("invalid_value", f"There is no such voice. Use {choices}.", f"{under}voice")


@dataclass(frozen=True)
class Capabilities:
    """The defaults describe a server that somebody else runs."""

    local: bool = False  # it computes on this machine, so calls compete for it
    metered: bool = True  # a request may be charged for, so none is made for interim words
    prefills: bool = False  # an LLM with `prefill`, which reads a prompt ahead of its reply
    calls_tools: bool = True
    speculates: bool = True  # an LLM whose reply may be begun early and thrown away
    repeatable: bool = True  # a request has no side effects, so it may be retried or sent as a probe
    context_tokens: int | None = None  # an LLM's, for prompt and reply together
    count_tokens: Callable[[str], int] | None = None  # exactly, as the LLM would
    checks_prefix: bool = False  # an ASR that takes `prefix` as a guess, which may be wrong
    streams: bool = False  # an ASR that works while the caller speaks
    # Runs for as long as a call does, given its id, as to keep a connection warm.
    during_call: Callable[[str], Coroutine[object, object, None]] | None = None
    batch_size: int = 1  # how many requests an ASR gains from having at once
    voice: VoiceTraits = field(default_factory=VoiceTraits)

    @classmethod
    def declared_by(cls, stage: str, engine: object) -> "Capabilities":
        """Reads the attributes with which a user's own engine declares itself: see docs/library.md."""
        local = getattr(engine, "local", False) is True
        return cls(
            local=local,
            metered=bool(getattr(engine, "metered", not local)),
            calls_tools=bool(getattr(engine, "calls_tools", True)),
            speculates=bool(getattr(engine, "speculate", False)),
            streams=stage == "asr" and not hasattr(engine, "transcribe"),
            repeatable=stage != "llm",  # a user's own LLM may act as it writes
        )


def embedded(**others: Any) -> Capabilities:
    """The capabilities of an engine that runs in this process."""
    return Capabilities(local=True, metered=False, **others)
