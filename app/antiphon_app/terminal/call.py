"""One call, with no I/O: it takes the microphone, the server's events and the keys, and sends events."""

import base64
from collections.abc import Callable
from enum import StrEnum

from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, Samples, from_pcm16, level_db, silence, to_pcm16
from antiphon.audio.resample import Resampler
from antiphon_app.terminal.echo import EchoControl
from antiphon_app.terminal.player import Player, Position
from antiphon_app.terminal.transcript import CallLog, Json

REPORT_EVERY_S = 0.1
METER_FALL_DB_PER_S = 60
HALF_DUPLEX_NOTICE = (
    "The loudspeaker's echo cannot be cancelled, so the call is now half duplex: the microphone is off "
    "while Antiphon speaks. Use headphones, or a lower volume, to interrupt by voice."
)
# A key can be pressed just as the thing that it acts on ends.
HARMLESS_ERRORS = ("response_cancel_not_active", "input_audio_buffer_commit_empty")


class State(StrEnum):
    LISTENING = "Listening"
    HEARING = "Hearing you"
    THINKING = "Thinking"
    SPEAKING = "Speaking"
    PAUSED = "Paused"
    MUTED = "Muted"
    READY = "Space to talk"
    RECORDING = "Space to send"


_STATE_AFTER = {
    "input_audio_buffer.speech_started": State.HEARING,
    "input_audio_buffer.speech_stopped": State.LISTENING,
    "response.created": State.THINKING,
    "response.output_audio.delta": State.SPEAKING,
    "antiphon.pause": State.PAUSED,
    "antiphon.resume": State.THINKING,
}


class Call:
    def __init__(self, player: Player, echo: EchoControl, send: Callable[[Json], None]) -> None:
        self.transcript = CallLog()
        self.player = player
        self.echo = echo
        self.level_db = -100.0
        self.muted = False
        self.push_to_talk = False
        self._send = send
        self._recording = False
        self._state = State.LISTENING
        self._reply_id: str | None = None
        self._reported: Position | None = None
        self._uplink = Resampler(LISTEN_RATE, CALL_RATE)
        send({"type": "antiphon.hello"})

    @property
    def state(self) -> State:
        if self._recording:
            return State.RECORDING
        if self._state is State.LISTENING and (self.push_to_talk or self.muted):
            return State.READY if self.push_to_talk else State.MUTED
        return self._state

    def hear(self, heard: Samples, played: Samples) -> None:
        """Take what the two devices have handled since the last time."""
        was_half_duplex = self.echo.half_duplex
        voice = self.echo.process(heard, played)
        if self.echo.half_duplex and not was_half_duplex:
            self.transcript.add("notice", HALF_DUPLEX_NOTICE)
            self._send({"type": "input_audio_buffer.clear"})  # what has leaked must not become a turn
        if not (self._recording if self.push_to_talk else not self.muted):
            voice = silence(len(voice))  # the server counts time in samples, so they keep coming
        self.level_db = max(level_db(voice), self.level_db - METER_FALL_DB_PER_S * len(voice) / LISTEN_RATE)
        if len(packet := self._uplink.push(voice)):
            self._send(
                {"type": "input_audio_buffer.append", "audio": base64.b64encode(to_pcm16(packet)).decode()}
            )
        self._report_progress()

    def receive(self, event: Json) -> None:
        match event["type"]:
            case "response.output_item.added":
                self._reply_id = event["item"]["id"]
            case "response.output_audio.delta":
                self.player.add(event["item_id"], from_pcm16(base64.b64decode(event["delta"])))
            case "antiphon.pause":
                self._report_stop(self.player.pause())
            case "antiphon.flush":
                self._report_stop(self.player.flush(event["item_id"]))
            case "response.done":
                self._reply_id = None
                if self._state is not State.HEARING:
                    self._state = State.LISTENING
            case "error" if event["error"].get("code") not in HARMLESS_ERRORS:
                self.transcript.add("notice", event["error"]["message"])
        self._state = _STATE_AFTER.get(event["type"], self._state)
        self.transcript.apply(event)

    def interrupt(self) -> None:
        if self._reply_id:
            self._report_stop(self.player.flush(self._reply_id))
            self._send({"type": "response.cancel"})

    def say(self, text: str) -> None:
        if not (text := text.strip()):
            return
        self.interrupt()
        self.transcript.add("user", text)
        item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
        self._send({"type": "conversation.item.create", "item": item})
        self._send({"type": "response.create"})

    def toggle_mute(self) -> None:
        """Mute is for hands-free talk. In push-to-talk it also abandons the turn being recorded."""
        self.muted = not self.muted
        if self._recording:
            self._recording = False
            self._send({"type": "input_audio_buffer.clear"})

    def toggle_push_to_talk(self) -> None:
        self.push_to_talk, self._recording = not self.push_to_talk, False
        detection = None if self.push_to_talk else {"type": "server_vad"}
        session = {"type": "realtime", "audio": {"input": {"turn_detection": detection}}}
        self._send({"type": "session.update", "session": session})
        self._send({"type": "input_audio_buffer.clear"})

    def press_to_talk(self) -> None:
        """A terminal cannot tell when a key is let go, so one press starts a turn and the next ends it."""
        if not self.push_to_talk:
            self.toggle_push_to_talk()
        self._recording = not self._recording
        if self._recording:
            self.interrupt()
            self._send({"type": "input_audio_buffer.clear"})
        else:
            self._send({"type": "input_audio_buffer.commit"})
            self._send({"type": "response.create"})

    def _report_progress(self) -> None:
        position, last = self.player.position(), self._reported
        if position is None:
            self._reported = None
        elif (
            not last or last.item_id != position.item_id or position.seconds >= last.seconds + REPORT_EVERY_S
        ):
            self._report(position)

    def _report_stop(self, position: Position | None) -> None:
        if position:
            self._report(position)
        self._reported = None

    def _report(self, position: Position) -> None:
        self._reported = position
        progress = {"played_ms": round(position.seconds * 1000, 1), "underruns": self.player.underruns}
        self._send({"type": "antiphon.playback", "item_id": position.item_id, **progress})
