"""A scenario file: a short call, and what should happen at each turn. docs/testing.md has the format."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from antiphon.errors import AntiphonError
from antiphon.settings.section import Seconds, Section
from antiphon.text_files import read_text

NO_CALL = "none"

Texts = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


class Expectations(Section):
    says: Texts = ()  # each is some words, or alternatives with "|" between
    never_says: Texts = ()
    calls: str | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)
    hangs_up: bool = False
    judge: str | None = None
    first_audio_ms: Annotated[float, Field(gt=0)] | None = None


class Turn(Expectations):
    text: str | None = None
    speak: str | None = None
    recording: Path | None = None
    silence_s: Seconds | None = None
    over_reply_s: Annotated[float, Field(ge=0)] | None = None
    noise: Path | None = None
    noise_db: Annotated[float, Field(ge=-10, le=60)] | None = None
    codec: Literal["pcmu", "pcma"] | None = None

    @property
    def is_spoken(self) -> bool:
        return bool(self.speak or self.recording)

    @property
    def label(self) -> str:
        return (
            self.text
            or self.speak
            or (self.recording.name if self.recording else f"({self.silence_s:g} s of silence)")
        )

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(map(bool, (self.text, self.speak, self.recording, self.silence_s))) != 1:
            raise ValueError("needs exactly one of text, speak, recording and silence_s")
        if not self.is_spoken and (self.noise or self.codec or self.noise_db is not None):
            raise ValueError("has noise or a codec, which need speak or recording")
        if self.arguments and self.calls in (None, NO_CALL):
            raise ValueError("has arguments, so it needs the tool's name in calls")
        return self


class StandIn(Section):
    """Takes the place of a tool, or with a description is a new one."""

    result: str = "Done."
    description: str = ""
    parameters: dict[str, dict[str, Any]] = Field(default_factory=dict)

    @property
    def json_schema(self) -> dict[str, Any]:
        return {"type": "object", "properties": self.parameters, "required": list(self.parameters)}


class Scenario(Section):
    metadata: dict[str, Any] = Field(default_factory=dict)
    tools: dict[str, StandIn] = Field(default_factory=dict)
    greeting: Expectations | None = None
    turns: Annotated[tuple[Turn, ...], Field(min_length=1)]

    @property
    def is_aloud(self) -> bool:
        """If not, no speech is made and it runs as fast as the LLM can write."""
        return any(
            turn.is_spoken or turn.first_audio_ms or turn.over_reply_s is not None for turn in self.turns
        )


def find_scenarios(paths: Iterable[Path]) -> dict[Path, Scenario]:
    """Reads them all, so that a mistake is reported before any model loads."""
    found: dict[Path, Scenario] = {}
    for path in paths:
        files = sorted(path.rglob("*.toml")) if path.is_dir() else [path]
        if not files:
            raise AntiphonError(f"{path} holds no .toml scenario; docs/testing.md shows one")
        found |= {file: read_scenario(file) for file in files}
    return found


def read_scenario(path: Path) -> Scenario:
    try:
        scenario = Scenario.model_validate(tomllib.loads(read_text(path)))
    except OSError as error:
        raise AntiphonError(f"cannot read {path} ({error.strerror}); check the path") from None
    except tomllib.TOMLDecodeError as error:
        raise AntiphonError(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        raise AntiphonError(f"{path}: {_explain(error)}; docs/testing.md has the format") from None
    for number, turn in enumerate(scenario.turns, 1):
        for file in filter(None, (turn.recording, turn.noise)):
            if not (path.parent / file).is_file():
                raise AntiphonError(
                    f"{path}: turn {number}: {file} is not beside the scenario; check the path"
                )
    return scenario


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    match first["loc"]:
        case ("turns", int(index), *rest):
            place = " ".join([f"turn {index + 1}", *map(str, rest)])
        case others:
            place = ".".join(map(str, others))
    problem = "is not a known key" if first["type"] == "extra_forbidden" else first["msg"]
    return f"{place}: {problem.removeprefix('Value error, ')}"
