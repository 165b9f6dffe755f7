"""What a voice engine can do beyond speaking, and whether a request stays within that."""

from dataclasses import dataclass

from antiphon.engines.protocols import Tts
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
    """An engine may offer these as its `traits`. The defaults suit one that does not."""

    voice: str | None = None  # the configured one
    voices: frozenset[str] = frozenset()  # others that a request may choose
    languages: frozenset[str] | None = None  # None where the engine cannot tell
    changes_speed: bool = False
    chunks_at_once: int = 1  # how many of one reply's chunks it gains from working on together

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


def traits_of(tts: Tts) -> VoiceTraits:
    traits = getattr(tts, "traits", None)
    return traits if isinstance(traits, VoiceTraits) else VoiceTraits()
