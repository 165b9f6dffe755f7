"""The language model."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from antiphon.settings.engine import EngineSettings

DEFAULT_LLM = "ibm-granite/granite-4.0-350m"
DEFAULT_PROMPT = (
    "You are a helpful voice assistant. Answer in one or two short spoken sentences, "
    "in plain words, without lists or formatting."
)


class LlmSettings(EngineSettings):
    stage = "llm"
    system_prompt: str = DEFAULT_PROMPT
    greeting: str = ""
    temperature: Annotated[float, Field(ge=0, le=2)] = 0
    max_tokens: Annotated[int, Field(ge=1)] = 256
    context_tokens: Annotated[int, Field(ge=256)] | None = None  # unset: the model's or its server's
    clock: bool | None = None  # unset: on for the embedded engine
    steer: bool | None = None  # unset: on for the default model, in English
    extra_body: dict[str, object] = {}

    @model_validator(mode="after")
    def _leaves_room_for_a_prompt(self) -> Self:
        if self.context_tokens and 2 * self.max_tokens > self.context_tokens:
            raise ValueError("max_tokens should be at most half of context_tokens, to leave room for history")
        return self
