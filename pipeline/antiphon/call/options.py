"""What a client may change during its call, and what follows from that and the settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from antiphon.dialog.state import Policy
from antiphon.dialog.words import words_for
from antiphon.engines.loader import Engines
from antiphon.engines.protocols import ToolSpec
from antiphon.engines.runtime.job import Voicing
from antiphon.listen.listener import RecognitionConfig
from antiphon.messages import Message
from antiphon.settings import Settings, TurnSettings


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
    cooperative: bool = False  # the client pauses by event, and reports its playback


def policy_for(settings: Settings, engines: Engines, options: CallOptions) -> Policy:
    language, turn = settings.asr.language, options.turn
    replacements = turn.words[language].model_dump() if language in turn.words else {}
    return Policy(
        words_for(language, **replacements),
        auto_reply=options.auto_reply and options.detects_turns,
        # A user's own function may act as it writes, so it says whether its work can be thrown away.
        speculate=turn.speculate and getattr(engines.llm, "speculate", True),
        reprompt=bool(turn.reprompt),
        apologises=bool(settings.faults.apology),
        interruptible=options.interruptible,
        idle_s=options.idle_s if options.auto_reply and options.detects_turns else None,
    )


def hearing_for(call_id: str, settings: Settings, engines: Engines) -> RecognitionConfig:
    return RecognitionConfig(
        call_id,
        engines.asr,
        engines.turn_model,
        partials=not settings.asr.is_remote if settings.asr.partials is None else settings.asr.partials,
        speculates=settings.turn.speculate,
        has_own_asr=not settings.asr.is_remote,
        is_loaded=engines.is_loaded,
        longest_turn_s=settings.turn.max_length_s,
    )
