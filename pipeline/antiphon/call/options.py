"""What a client may change during its call, and what follows from that and the settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from antiphon.call.engines import Engines
from antiphon.dialog.endpointer import Endpointing
from antiphon.dialog.state import Policy
from antiphon.dialog.words import words_for
from antiphon.engines.protocols import ToolSpec
from antiphon.engines.runtime.job import Voicing
from antiphon.messages import Message
from antiphon.settings import Settings, TurnSettings
from antiphon.tools.toolbox import Toolbox


@dataclass(frozen=True)
class ReplyOptions:
    """How replies are made. A call has these, and a request may bring its own."""

    instructions: str
    tools: tuple[ToolSpec, ...] = ()  # those that the client runs
    uses_tools: bool = True  # the client's or the server's
    parallel_tools: bool = True
    spoken: bool = True
    voicing: Voicing = field(default_factory=Voicing)
    max_tokens: int | None = None
    context: tuple[Message, ...] | None = None  # to answer in place of the conversation
    in_history: bool = True
    metadata: Mapping[str, str] | None = None

    @property
    def continues_conversation(self) -> bool:
        """Only then can the reply read the result of a tool, so only then are the server's offered."""
        return self.context is None and self.in_history


@dataclass(frozen=True)
class CallOptions:
    reply: ReplyOptions
    turn: TurnSettings
    detects_turns: bool = True  # false for push-to-talk
    auto_reply: bool = True
    interruptible: bool = True
    idle_s: float | None = None
    toolbox: Toolbox | None = None  # in place of the server's

    @classmethod
    def at_start(cls, settings: Settings) -> Self:
        return cls(ReplyOptions(settings.llm.system_prompt), settings.turn)


def policy_for(settings: Settings, engines: Engines, options: CallOptions) -> Policy:
    language, turn = settings.asr.language, options.turn
    replacements = turn.words[language].model_dump() if language in turn.words else {}
    return Policy(
        words_for(language, **replacements),
        auto_reply=options.auto_reply and options.detects_turns,
        speculate=turn.speculate and engines.llm.capabilities.speculates,
        reprompt=bool(turn.reprompt),
        apologises=bool(settings.faults.apology),
        interruptible=options.interruptible,
        idle_s=options.idle_s if options.auto_reply and options.detects_turns else None,
        endpointing=Endpointing.of(turn, engines.turn_model is not None) if options.detects_turns else None,
    )
