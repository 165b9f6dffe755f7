"""Turn-taking."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from antiphon.settings.section import Section

DEFAULT_TURN_MODEL = "pipecat-ai/smart-turn-v3"


class WordSettings(Section):
    """Each list that is given replaces the language's own."""

    acknowledgements: tuple[str, ...] | None = None
    answers: tuple[str, ...] | None = None
    stop: tuple[str, ...] | None = None
    objections: tuple[str, ...] | None = None
    unfinished: tuple[str, ...] | None = None
    introductions: tuple[str, ...] | None = None
    greetings: tuple[str, ...] | None = None
    digits: tuple[str, ...] | None = None
    open_questions: tuple[str, ...] | None = None


PauseMs = Annotated[int, Field(ge=0, le=60_000)]


class PauseSettings(Section):
    """What was learned of a caller's pauses, as a trace gives it in `endpoint.pauses`."""

    speech_ms: Annotated[tuple[PauseMs, ...], Field(max_length=100)] = ()  # the longest in each turn
    dictation_ms: PauseMs = 1300  # the extra wait after dictated digits or letters


class TurnSettings(Section):
    model: str | None = None
    eagerness: Annotated[float, Field(ge=0, le=1)] = 0.5
    min_wait_ms: Annotated[int, Field(ge=100)] = 250
    max_wait_ms: Annotated[int, Field(ge=100)] = 2800
    max_length_s: Annotated[float, Field(ge=1)] = 120
    learn: bool = True
    pauses: PauseSettings = PauseSettings()
    speculate: bool = True
    echo_guard: bool = True
    reprompt: str = ""
    words: dict[str, WordSettings] = {}

    @model_validator(mode="after")
    def _floor_is_below_ceiling(self) -> Self:
        if self.min_wait_ms > self.max_wait_ms:
            raise ValueError("min_wait_ms should be at most max_wait_ms")
        return self
