"""How text becomes a stream of audio, whichever engine voices it."""

from typing import Annotated

from pydantic import Field

from antiphon.settings.section import Section


class SpeechSettings(Section):
    cache_mb: Annotated[float, Field(ge=0)] = 32  # for each voice engine
    phrases: tuple[str, ...] = ()  # synthesised at start-up, and kept
    max_requests: Annotated[int, Field(ge=1)] = 8
    max_characters: Annotated[int, Field(ge=1)] = 100_000
