"""What a client may change during its call, and what follows from that and the settings."""

from dataclasses import dataclass

from antiphon.call.loading import Engines
from antiphon.dialog.state import Policy
from antiphon.dialog.words import words_for
from antiphon.listen.listener import Hearing
from antiphon.settings import Settings, TurnSettings

SPECULATIVE_PAUSE_S = 0.1
THRIFTY_PAUSE_S = 0.3


@dataclass(frozen=True)
class CallOptions:
    instructions: str
    turn: TurnSettings
    detects_turns: bool = True  # false for push-to-talk
    auto_reply: bool = True
    cooperative: bool = False  # the client pauses by event, and reports its playback


def policy_for(settings: Settings, options: CallOptions) -> Policy:
    language, turn = settings.asr.language, options.turn
    replacements = turn.words[language].model_dump() if language in turn.words else {}
    return Policy(
        words_for(language, **replacements),
        auto_reply=options.auto_reply and options.detects_turns,
        speculate=turn.speculate,
        reprompt=bool(turn.reprompt),
    )


def hearing_for(settings: Settings, engines: Engines) -> Hearing:
    return Hearing(
        engines.asr,
        engines.turn_model,
        partials=not settings.asr.is_remote if settings.asr.partials is None else settings.asr.partials,
        pause_s=SPECULATIVE_PAUSE_S if settings.turn.speculate else THRIFTY_PAUSE_S,
        longest_turn_s=settings.turn.max_length_s,
    )
