"""Deepgram's two streaming protocols: `/v1/listen`, and `/v2/listen` for its Flux models."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping

import msgspec

from antiphon.audio.pcm import LISTEN_RATE, Samples, to_pcm16
from antiphon.engines.protocols import Transcript
from antiphon.engines.remote.http import Route
from antiphon.engines.remote.sockets.connection import Connection
from antiphon.engines.remote.sockets.engines import SocketAsr
from antiphon.scripts import joined

# A flush is not answered if little audio is left to transcribe. So much counts as little, after this wait.
LITTLE_AUDIO_S, UNANSWERED_AFTER_S = 0.3, 0.25
SPEECH_FINAL_SCORE = 0.8  # Deepgram sets that flag at any pause, so it is weak evidence


class _Alternative(msgspec.Struct):
    transcript: str = ""
    confidence: float = 1.0


class _Channel(msgspec.Struct):
    alternatives: list[_Alternative] = []


class _Message(msgspec.Struct):
    type: str = ""
    description: str = ""
    channel: _Channel | list[int] | None = None
    start: float = 0
    duration: float = 0
    is_final: bool | None = None
    speech_final: bool | None = None
    from_finalize: bool | None = None
    # Flux's
    event: str = ""
    trigger: str | None = None
    transcript: str = ""
    audio_window_end: float = 0
    end_of_turn_confidence: float | None = None


class DeepgramAsr(SocketAsr):
    default_model = "nova-3"

    @property
    def _is_flux(self) -> bool:
        return str(self.model).startswith("flux")

    def route(self) -> Route:
        settings, model = self.settings, str(self.model)
        query: dict[str, str | list[str]] = {
            "model": model,
            "encoding": "linear16",
            "sample_rate": str(LISTEN_RATE),
        }
        query["keyterm" if model.startswith(("nova-3", "flux")) else "keywords"] = list(settings.hotwords)
        if not self._is_flux:
            language = "multi" if settings.language == "auto" else settings.language
            query |= {"language": language, "interim_results": "true", "punctuate": "true"}
        return Route(
            "asr", settings, "v2/listen" if self._is_flux else "v1/listen", query, ("Authorization", "Token ")
        )

    def keep_alive(self) -> Mapping[str, str] | None:
        return None if self._is_flux else {"type": "KeepAlive"}

    async def recognise(
        self, connection: Connection, audio: AsyncIterator[Samples]
    ) -> AsyncGenerator[Transcript, None]:
        is_flushed = is_overdue = False

        async def send() -> None:
            nonlocal is_flushed, is_overdue
            async for samples in audio:
                connection.audio_s += len(samples) / LISTEN_RATE
                await connection.send(to_pcm16(samples))
            is_flushed = True
            await connection.send({"type": "ForceEndTurn" if self._is_flux else "Finalize"})
            await asyncio.sleep(UNANSWERED_AFTER_S)
            is_overdue = True
            connection.wake()

        settled, heard, settled_to_s = "", Transcript(""), connection.audio_s
        with connection.sending(send()):
            while not (
                is_overdue and heard.text == settled and settled_to_s >= connection.audio_s - LITTLE_AUDIO_S
            ):
                message = await connection.receive(_Message)
                if message.type == "Error":
                    raise connection.reported(message.description)
                if result := _result_in(message):
                    words, final_to_s = result
                    heard = Transcript(
                        joined(settled, words.text),
                        (words if words.text else heard).confidence,
                        words.end_of_turn,
                    )
                    if final_to_s is not None:
                        settled, settled_to_s = heard.text, final_to_s
                    yield heard
                # Flux warns if it is told to end a turn that it has ended already.
                if is_flushed and (
                    message.from_finalize or message.trigger == "manual" or message.type == "Warning"
                ):
                    connection.is_reusable = True
                    return


def _result_in(message: _Message) -> tuple[Transcript, float | None] | None:
    """The words since the last final ones, and if these are final, how far into the audio they reach."""
    if message.type == "TurnInfo":
        is_final = message.event == "EndOfTurn"
        return Transcript(
            message.transcript, 1.0, message.end_of_turn_confidence
        ), message.audio_window_end if is_final else None
    if isinstance(message.channel, _Channel) and message.channel.alternatives:
        best, score = message.channel.alternatives[0], SPEECH_FINAL_SCORE if message.speech_final else None
        return Transcript(
            best.transcript, best.confidence, score
        ), message.start + message.duration if message.is_final else None
    return None
