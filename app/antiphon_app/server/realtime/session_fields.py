"""The protocol's `session` object, to and from a call's options."""

from dataclasses import replace

from antiphon.audio.pcm import CALL_RATE
from antiphon.call.options import CallOptions
from antiphon.session import Session
from antiphon.settings import Settings, TurnSettings
from antiphon_app.server.realtime.client_events import Json, SessionFields, TurnDetection

EAGERNESS = {"low": 0.2, "medium": 0.5, "high": 0.8}


def updated(options: CallOptions, fields: SessionFields, defaults: TurnSettings) -> CallOptions:
    if fields.instructions is not None:
        options = replace(options, instructions=fields.instructions)
    heard = fields.audio.input if fields.audio else None
    if heard is None or "turn_detection" not in heard.model_fields_set:
        return options
    if heard.turn_detection is None:
        return replace(options, detects_turns=False)
    return replace(
        options,
        detects_turns=True,
        auto_reply=heard.turn_detection.create_response is not False,
        turn=_turn_settings(heard.turn_detection, defaults),
    )


def _turn_settings(detection: TurnDetection, defaults: TurnSettings) -> TurnSettings:
    floor = detection.silence_duration_ms or defaults.min_wait_ms
    return defaults.model_copy(
        update={
            "eagerness": EAGERNESS.get(detection.eagerness or "auto", defaults.eagerness),
            "min_wait_ms": floor,
            "max_wait_ms": max(floor, defaults.max_wait_ms),
        }
    )


def describe_session(session: Session, settings: Settings) -> Json:
    """The values in effect, which is how a client learns that its model and voice names were aliases."""
    options, pcm = session.options, {"type": "audio/pcm", "rate": CALL_RATE}
    detection = {
        "type": "server_vad",
        "silence_duration_ms": options.turn.min_wait_ms,
        "create_response": options.auto_reply,
        "interrupt_response": True,
    }
    return {
        "type": "realtime",
        "object": "realtime.session",
        "id": session.id,
        "model": settings.llm.model or "antiphon",
        "instructions": options.instructions,
        "output_modalities": ["audio"],
        "tools": [],
        "audio": {
            "input": {"format": pcm, "turn_detection": detection if options.detects_turns else None},
            "output": {"format": pcm, "voice": settings.tts.voice or "default", "speed": settings.tts.speed},
        },
    }
