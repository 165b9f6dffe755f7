"""A self-hosted, full-duplex voice assistant. The names here are the Python API: see docs/library.md.

This file is the front door of the whole distribution, and the one place where the library names the
application. It imports nothing until a name is used, and no module behind it uses these names.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# ONNX Runtime reports its use to its makers, unless it finds this when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from antiphon.engines.protocols import (
        Asr,
        Llm,
        Speech,
        StreamingAsr,
        ToolSpec,
        Transcript,
        Tts,
        TurnDetector,
        WordEnd,
    )
    from antiphon.errors import AntiphonError
    from antiphon.messages import Message, ToolCall
    from antiphon_app.api.asking import Answer
    from antiphon_app.api.assistant import Assistant
    from antiphon_app.api.events import (
        CallEnded,
        CallStarted,
        Event,
        KeyPressed,
        ReplyEnded,
        ReplyStarted,
        ToolFinished,
        ToolStarted,
        TurnFailed,
        TurnTraced,
        UserSaid,
        UserSilent,
        UserStarted,
    )
    from antiphon_app.api.replying import Model, current_call_id
    from antiphon_app.calls.call import Call, current_call

__all__ = [
    "Answer",
    "AntiphonError",
    "Asr",
    "Assistant",
    "Call",
    "CallEnded",
    "CallStarted",
    "Event",
    "KeyPressed",
    "Llm",
    "Message",
    "Model",
    "ReplyEnded",
    "ReplyStarted",
    "Speech",
    "StreamingAsr",
    "ToolCall",
    "ToolFinished",
    "ToolSpec",
    "ToolStarted",
    "Transcript",
    "Tts",
    "TurnDetector",
    "TurnFailed",
    "TurnTraced",
    "UserSaid",
    "UserSilent",
    "UserStarted",
    "WordEnd",
    "current_call",
    "current_call_id",
]  # fmt: skip

_HOMES = (  # lightest first
    "antiphon.messages",
    "antiphon.errors",
    "antiphon.engines.protocols",
    "antiphon_app.calls.call",
    "antiphon_app.api.events",
    "antiphon_app.api.replying",
    "antiphon_app.api.assistant",
)

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'antiphon' has no attribute '{name}'")
        return next(getattr(home, name) for home in map(import_module, _HOMES) if hasattr(home, name))

    def __dir__():
        return [*globals(), *__all__]
