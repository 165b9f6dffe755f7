"""The protocol's `session` and `response` objects, to and from a call's options."""

from dataclasses import dataclass, field, replace
from typing import Self

import structlog

from antiphon.audio.g711 import TELEPHONE_RATE
from antiphon.audio.pcm import CALL_RATE
from antiphon.call.engines import Engines
from antiphon.call.memory import check_room
from antiphon.call.options import CallOptions, ReplyOptions
from antiphon.dialog.endpointer import Endpointing, answering_after
from antiphon.engines.protocols import ToolSpec
from antiphon.errors import RequestError
from antiphon.ids import new_id
from antiphon.settings import Settings
from antiphon.settings.section import language_code
from antiphon.transport.codecs import Format
from antiphon_app.transports.realtime import client_events as client
from antiphon_app.transports.realtime.client_events import Json, SessionFields
from antiphon_app.transports.realtime.client_fields import (
    Audio,
    AudioFormat,
    ClientTool,
    InputFields,
    OutputFields,
    Transcription,
    TurnDetection,
)

EAGERNESS = {"low": 0.2, "medium": 0.5, "high": 0.8}
NO_PARAMETERS = {"type": "object", "properties": {}}

log = structlog.get_logger()


def read_session(data: object, settings: Settings, engines: Engines) -> SessionFields:
    """Raises RequestError for whatever a call would refuse."""
    fields = client.read_fields(client.SessionUpdate, {"session": data}).session
    SessionConfig.at_start(settings, engines, fields)
    return fields


def describe_preset(fields: SessionFields, settings: Settings, engines: Engines) -> Json:
    """For whoever mints a client secret, who may see what its bearer may not."""
    return replace(SessionConfig.at_start(settings, engines, fields), is_locked=False).describe(
        new_id("sess")
    )


def locked(param: str) -> RequestError:
    return RequestError("invalid_value", "This call's client secret locks its instructions and tools.", param)


@dataclass(frozen=True)
class SessionConfig:
    """What the two sides have agreed. A change that is refused in part is refused whole."""

    settings: Settings
    engines: Engines
    options: CallOptions
    input_format: Format = "audio/pcm"
    output_format: Format = "audio/pcm"
    detection: TurnDetection = field(default_factory=TurnDetection)
    is_locked: bool = False
    most_tokens: int | None = None  # in a reply, if a client secret caps them

    @classmethod
    def at_start(cls, settings: Settings, engines: Engines, preset: SessionFields | None) -> Self:
        config = cls(settings, engines, CallOptions.at_start(settings))
        if preset is None:
            return config
        return replace(config.updated(preset), is_locked=True, most_tokens=preset.max_output_tokens)

    def updated(self, fields: SessionFields) -> Self:
        audio = fields.audio or Audio()
        heard, said = audio.input or InputFields(), audio.output or OutputFields()
        self._check_language(heard.transcription)
        turn = self.options.turn
        if fields.antiphon and fields.antiphon.pauses:
            turn = turn.model_copy(update={"pauses": fields.antiphon.pauses})
        config = replace(
            self,
            options=replace(self.options, reply=self._reply_options(fields, "session"), turn=turn),
            input_format=_format(heard.format, "session.audio.input.format") or self.input_format,
            output_format=_format(said.format, "session.audio.output.format") or self.output_format,
        )
        if fields.instructions or fields.tools:
            config._check_room()
        return (
            config._detecting(heard.turn_detection) if "turn_detection" in heard.model_fields_set else config
        )

    def for_response(self, fields: client.OneResponse) -> ReplyOptions:
        said, param = fields.audio.output if fields.audio else None, "response.audio.output.format"
        if said and _format(said.format, param) not in (None, self.output_format):
            raise RequestError("invalid_value", "Change the audio format with session.update.", param)
        options = self._reply_options(fields, "response")
        return replace(options, in_history=fields.conversation != "none", metadata=fields.metadata)

    def _reply_options(self, fields: client.ResponseFields, under: str) -> ReplyOptions:
        before, said = self.options.reply, (fields.audio and fields.audio.output) or OutputFields()
        voice = said.voice or before.voicing.voice
        asked: Json = {
            "instructions": fields.instructions,
            "tools": None if fields.tools is None else self._tools(fields.tools, f"{under}.tools"),
            "uses_tools": fields.tool_choice and fields.tool_choice == "auto",
            "parallel_tools": fields.parallel_tool_calls,
            "spoken": fields.output_modalities and "audio" in fields.output_modalities,
            "voicing": self.engines.tts.capabilities.voice.voicing(
                None if voice == self._configured_voice else voice,
                said.speed or before.voicing.speed,
                f"{under}.audio.output.",
            ),
        }
        options = replace(before, **{name: value for name, value in asked.items() if value is not None})
        if "max_output_tokens" in fields.model_fields_set:
            caps = filter(None, (fields.max_output_tokens, self.most_tokens))
            options = replace(options, max_tokens=min(caps, default=None))
        if self.is_locked:
            _check_unchanged(before, options, under)
        return options

    def _tools(self, tools: list[ClientTool], param: str) -> tuple[ToolSpec, ...]:
        if tools and not self.engines.llm.capabilities.calls_tools:
            log.warning("a client's tools were left out; llm.model must name a model that can call them")
            return ()
        for at, tool in enumerate(tools):
            if tool.name in self.engines.tools:
                raise RequestError(
                    "invalid_value", "The server has a tool of that name.", f"{param}.{at}.name"
                )
        return tuple(ToolSpec(t.name, t.description or "", t.parameters or NO_PARAMETERS) for t in tools)

    def _check_room(self) -> None:
        reply, llm = self.options.reply, self.engines.llm.capabilities
        tools = (*self.engines.tools.specs, *reply.tools)
        if problem := check_room(self.settings.llm, llm, reply.instructions, tools):
            raise RequestError("context_length_exceeded", f"T{problem[1:]}.", "session.instructions")

    def _check_language(self, transcription: Transcription | None) -> None:
        ours = self.settings.asr.language
        asked = transcription.language if transcription else None
        if asked and ours != "auto" and language_code(asked) != language_code(ours):
            reason = f"This server listens in one language, {ours!r}, which its operator sets."
            raise RequestError("invalid_value", reason, "session.audio.input.transcription.language")

    def _detecting(self, detection: TurnDetection | None) -> Self:
        if detection is None:
            return replace(self, options=replace(self.options, detects_turns=False, interruptible=True))
        usual = self.settings.turn
        eagerness = EAGERNESS.get(detection.eagerness or "auto", usual.eagerness)
        turn = usual.model_copy(update={"eagerness": eagerness, "pauses": self.options.turn.pauses})
        if detection.silence_duration_ms:
            turn = answering_after(turn, detection.silence_duration_ms)
        options = replace(
            self.options,
            turn=turn,
            detects_turns=True,
            auto_reply=detection.create_response is not False,
            interruptible=detection.interrupt_response is not False,
            idle_s=detection.idle_timeout_ms and detection.idle_timeout_ms / 1000,
        )
        return replace(self, options=options, detection=detection)

    @property
    def _configured_voice(self) -> str:
        return self.engines.tts.capabilities.voice.voice or self.settings.tts.voice or "default"

    def describe(self, session_id: str) -> Json:
        """The values in effect, which is how a client learns that its model and voice names were aliases."""
        reply, asr = self.options.reply, self.settings.asr
        heard = {
            "format": _describe_format(self.input_format),
            "transcription": {"model": asr.model or "antiphon", "language": asr.language},
            "turn_detection": self._describe_detection() if self.options.detects_turns else None,
        }
        said = {
            "format": _describe_format(self.output_format),
            "voice": reply.voicing.voice or self._configured_voice,
            "speed": reply.voicing.speed,
        }
        return {
            "type": "realtime",
            "object": "realtime.session",
            "id": session_id,
            "model": self.settings.llm.model or "antiphon",
            "instructions": None if self.is_locked else reply.instructions,
            "output_modalities": ["audio" if reply.spoken else "text"],
            "tools": [{"type": "function", **vars(tool)} for tool in reply.tools],
            "tool_choice": "auto" if reply.uses_tools else "none",
            "parallel_tool_calls": reply.parallel_tools,
            "max_output_tokens": reply.max_tokens or "inf",
            "audio": {"input": heard, "output": said},
        }

    def _describe_detection(self) -> Json:
        asked, options = self.detection, self.options
        waits: Json = (
            {"eagerness": asked.eagerness or "auto"}
            if asked.type == "semantic_vad"
            else {
                "silence_duration_ms": round(1000 * Endpointing.of(options.turn).shortest_wait_s()),
                "idle_timeout_ms": asked.idle_timeout_ms,
            }
        )
        responses = {"create_response": options.auto_reply, "interrupt_response": options.interruptible}
        return {"type": asked.type, **waits, **responses}


def _check_unchanged(before: ReplyOptions, after: ReplyOptions, under: str) -> None:
    if after.instructions != before.instructions:
        raise locked(f"{under}.instructions")
    if after.tools != before.tools:
        raise locked(f"{under}.tools")
    # One response may do without the tools; nothing may bring back those that the secret turned off.
    if after.uses_tools != before.uses_tools and (after.uses_tools or under == "session"):
        raise locked(f"{under}.tool_choice")


def _format(asked: AudioFormat | None, param: str) -> Format | None:
    if asked is None:
        return None
    rate = CALL_RATE if asked.type == "audio/pcm" else TELEPHONE_RATE
    if asked.rate not in (None, rate):
        raise RequestError("invalid_value", f"The rate of {asked.type} is {rate}.", f"{param}.rate")
    return asked.type


def _describe_format(format: Format) -> Json:
    return {"type": format, "rate": CALL_RATE} if format == "audio/pcm" else {"type": format}
