"""Local stand-ins for the streaming services. All but vLLM's check messages with their maker's own models.

Those models are imported where they are used, since each library takes a second or more to load.
"""
# ruff: noqa: RUF012

import asyncio
import base64
import json
from contextlib import asynccontextmanager, suppress
from functools import cache

import numpy as np
from aiohttp import WSMsgType, test_utils, web
from pydantic import TypeAdapter

from antiphon.audio.pcm import CALL_RATE, LISTEN_RATE, from_pcm16, to_pcm16
from antiphon.audio.resample import Resampler
from tests.support.fakes import WORD_S, FakeAsr

KEY = "sesame-key"

_adapter = cache(TypeAdapter)


class Service:
    """One for the server. A `Talk` is made for each connection."""

    def __init__(self, talk):
        self.talk = talk
        self.ear = FakeAsr(delay=0)
        self.finishes_s = 0.0  # after a flush, or between a voice's words
        self.refusals = []  # statuses, one for each handshake
        self.drops_after = None  # bytes of audio, either way; it happens once
        self.idle_s = None
        self.error = None  # a message to send in place of an answer
        self.connections, self.messages, self.mistakes = [], [], []
        self.audio_s = 0.0
        self.cancelled_at = []

    @property
    def settings(self):
        given = {"base_url": self.url, "api_key": KEY, **self.talk.settings}
        return [f"{self.talk.stage}.{name}={value}" for name, value in given.items()]

    @property
    def open_connections(self):
        return sum(not socket.closed for socket in self.connections)

    async def handle(self, request):
        header, before = self.talk.key_header
        if request.headers.get(header) != before + KEY:
            raise web.HTTPUnauthorized
        if self.refusals:
            return web.Response(status=self.refusals.pop(0), headers={"Retry-After": "0"})
        await (socket := web.WebSocketResponse()).prepare(request)
        self.connections.append(socket)
        talk = self.talk(self, socket, request)
        try:
            await talk.opened()
            while (message := await socket.receive(self.idle_s)).type in (WSMsgType.TEXT, WSMsgType.BINARY):
                data = json.loads(message.data) if message.type is WSMsgType.TEXT else message.data
                self.messages.append(data)
                await talk.take(data)
        except TimeoutError:
            await socket.close(code=1011, message=b"NET-0001")
        except ConnectionError:
            pass
        except Exception as error:
            self.mistakes.append(error)
        for task in talk.tasks.values():
            task.cancel()
        return socket


@asynccontextmanager
async def serving(talk):
    service, app = Service(talk), web.Application()
    app.router.add_get(talk.path, service.handle)
    app.router.add_get("/v1/models", _models)
    async with test_utils.TestServer(app) as server:
        service.url = f"ws://127.0.0.1:{server.port}{talk.base}"
        yield service
    assert not service.mistakes


async def _models(_):
    return web.json_response({"data": [{"id": "voxtral"}]})


def checked(model, message):
    _adapter(model).validate_python(message)
    return message


class Talk:
    base, key_header = "/v1", ("Authorization", "Bearer ")

    def __init__(self, service, socket, request):
        self.service, self.socket, self.request = service, socket, request
        self.tasks, self.audio, self.words = {}, b"", ""

    async def opened(self):
        pass

    async def send(self, message, model=None):
        await self.socket.send_json(checked(model, message) if model else message)

    async def count(self, data):
        if self.service.drops_after is not None:
            self.service.drops_after -= len(data)
            if self.service.drops_after < 0:
                self.service.drops_after = None
                self.request.transport.abort()
                raise ConnectionResetError


class AsrTalk(Talk):
    stage, rate = "asr", LISTEN_RATE

    async def hear(self, data):
        """Returns any new words. It looks only at recent audio, so a long turn costs no more."""
        await self.count(data)
        self.service.audio_s += len(data) / 2 / self.rate
        recent = self.audio[-self.rate // 4 :] + data
        self.audio, samples = recent, Resampler(self.rate, LISTEN_RATE).push(from_pcm16(recent))
        heard, known = (await self.service.ear.transcribe(samples)).text.split(), self.words.split()
        while heard and heard[0] in known[-3:]:
            heard.pop(0)
        new = "".join(f" {word}" for word in heard)
        self.words += new
        return new

    async def finish(self):
        await asyncio.sleep(self.service.finishes_s)
        words, self.words, self.audio = self.words.strip(), "", b""
        if self.service.error:
            await self.send(self.service.error)
        return words


class Vllm(AsrTalk):
    settings, path = {"engine": "vllm_realtime"}, "/v1/realtime"
    failure = {"type": "error", "error": "out of memory", "code": "processing_error"}

    async def opened(self):
        self.model, self.has_begun = None, False
        await self.send({"type": "session.created", "id": "sess-1", "created": 1})

    async def take(self, message):
        match message:
            case {"type": "session.update", "model": "voxtral"}:
                self.model = message["model"]
            case {"type": "input_audio_buffer.commit", "final": False} if self.model and not self.has_begun:
                self.has_begun = True
            case {"type": "input_audio_buffer.append", "audio": audio} if self.has_begun:
                is_first = not self.words
                if new := await self.hear(base64.b64decode(audio)):
                    await self.send(
                        {
                            "type": "transcription.delta",
                            "delta": "language English<asr_text>" * is_first + new,
                        }
                    )
            case {"type": "input_audio_buffer.commit", "final": True} if self.has_begun:
                self.has_begun = False
                await self.send({"type": "transcription.done", "text": await self.finish(), "usage": None})
            case _:
                raise AssertionError(message)


class OpenAi(AsrTalk):
    settings, path, rate = {"engine": "openai_realtime"}, "/v1/realtime", CALL_RATE
    failure = {
        "type": "error",
        "event_id": "e",
        "error": {"type": "server_error", "message": "out of memory"},
    }

    async def take(self, message):
        from openai.types.realtime import RealtimeClientEvent, RealtimeServerEvent

        about, kind = (
            {"event_id": "e", "item_id": "i", "content_index": 0},
            "conversation.item.input_audio_transcription",
        )
        match checked(RealtimeClientEvent, message):
            case {
                "type": "session.update",
                "session": {
                    "type": "transcription",
                    "audio": {"input": {"turn_detection": None, "format": {"rate": 24000}}},
                },
            }:
                assert self.request.query["intent"] == "transcription"
                self.buffered = 0
                await self.send(
                    {"type": "session.updated", "event_id": "e", "session": message["session"]},
                    RealtimeServerEvent,
                )
            case {"type": "input_audio_buffer.append", "audio": audio}:
                self.buffered += len(data := base64.b64decode(audio))
                if new := await self.hear(data):
                    await self.send({"type": f"{kind}.delta", "delta": new, **about}, RealtimeServerEvent)
            case {"type": "input_audio_buffer.commit"} if self.buffered >= CALL_RATE // 5:
                self.buffered, usage = 0, {"type": "duration", "seconds": 1}
                await self.send(
                    {"type": f"{kind}.completed", "transcript": await self.finish(), "usage": usage, **about},
                    RealtimeServerEvent,
                )
            case _:
                raise AssertionError(message)


class Deepgram(AsrTalk):
    settings, path, key_header = {"engine": "deepgram"}, "/v1/listen", ("Authorization", "Token ")
    failure = {"type": "Error", "variant": "Internal", "description": "out of memory"}
    answers_finalize = True

    async def opened(self):
        assert {"encoding": "linear16", "sample_rate": "16000"}.items() <= dict(self.request.query).items()
        self.start = self.end = 0

    async def take(self, message):
        from deepgram.listen.v1.types import ListenV1Finalize, ListenV1KeepAlive

        if isinstance(message, bytes):
            assert message, "an empty frame closes the stream"
            self.end += len(message) / 2 / self.rate
            if await self.hear(message):
                await self.results(self.words.strip())
        elif message == {"type": "Finalize"}:
            checked(ListenV1Finalize, message)
            await self.results(
                await self.finish(), is_final=True, speech_final=True, from_finalize=self.answers_finalize
            )
            self.start = self.end
        else:
            assert checked(ListenV1KeepAlive, message) == {"type": "KeepAlive"}

    async def results(self, text, **flags):
        from deepgram.listen.v1.types import ListenV1Results

        metadata = {
            "request_id": "r",
            "model_uuid": "m",
            "model_info": {"name": "n", "version": "1", "arch": "a"},
        }
        channel = {"alternatives": [{"transcript": text, "confidence": 0.9 * bool(text), "words": []}]}
        timing = {"start": self.start, "duration": self.end - self.start, "channel_index": [0, 1]}
        await self.send(
            {"type": "Results", "channel": channel, "metadata": metadata, **timing, **flags}, ListenV1Results
        )


class Flux(Deepgram):
    settings, path = {"engine": "deepgram", "model": "flux-general-en"}, "/v2/listen"

    async def take(self, message):
        from deepgram.listen.v2.types import ListenV2ForceEndTurn, ListenV2TurnInfo

        if isinstance(message, bytes):
            self.end += len(message) / 2 / self.rate
            if not await self.hear(message):
                return
            turn = {"event": "Update", "transcript": self.words.strip(), "end_of_turn_confidence": 0.1}
        else:
            checked(ListenV2ForceEndTurn, message)
            turn = {
                "event": "EndOfTurn",
                "trigger": "manual",
                "transcript": await self.finish(),
                "end_of_turn_confidence": 0.9,
            }
        usual = {"type": "TurnInfo", "request_id": "r", "sequence_id": 1, "turn_index": 0, "words": []}
        await self.send(
            usual | {"audio_window_start": 0, "audio_window_end": self.end} | turn, ListenV2TurnInfo
        )


class TtsTalk(Talk):
    stage, base = "tts", ""

    def begin(self, context_id, text):
        async def speak():
            tone = to_pcm16(0.3 * np.cos(np.arange(round(WORD_S * CALL_RATE), dtype=np.float32) / 9))
            if self.service.error:
                return await self.send(self.service.error)
            with suppress(ConnectionError):
                for place, word in enumerate(text.split()):
                    await self.count(tone)
                    await self.say(context_id, word, place, base64.b64encode(tone).decode())
                    await asyncio.sleep(self.service.finishes_s)
                await self.said(context_id)
            return None

        self.tasks[context_id] = asyncio.create_task(speak())

    def stop(self, context_id):
        if (task := self.tasks.get(context_id)) and task.cancel():
            self.service.cancelled_at.append(asyncio.get_running_loop().time())


class Cartesia(TtsTalk):
    settings, path = {"engine": "cartesia"}, "/tts/websocket"
    failure = {"type": "error", "done": True, "status_code": 500, "message": "out of memory"}

    async def take(self, message):
        from cartesia.types.generation_request import GenerationRequest
        from cartesia.types.websocket_client_event import CancelContextRequest

        assert self.request.headers["Cartesia-Version"]
        if message.get("cancel"):
            self.stop(checked(CancelContextRequest, message)["context_id"])
        else:
            assert (
                checked(GenerationRequest, message)["max_buffer_delay_ms"] == 0 and message["add_timestamps"]
            )
            self.begin(message["context_id"], message["transcript"])

    async def say(self, context_id, word, place, audio):
        from cartesia.types.websocket_response import Chunk, Timestamps

        usual = {"context_id": context_id, "done": False, "status_code": 206}
        times = {"words": [word], "start": [place * WORD_S], "end": [(place + 1) * WORD_S]}
        await self.send({"type": "chunk", "data": audio, "step_time": 1, **usual}, Chunk)
        await self.send({"type": "timestamps", "word_timestamps": times, **usual}, Timestamps)

    async def said(self, context_id):
        from cartesia.types.websocket_response import Done

        await self.send({"type": "done", "context_id": context_id, "done": True, "status_code": 200}, Done)


class ElevenLabs(TtsTalk):
    settings, path = {"engine": "elevenlabs"}, "/v1/text-to-speech/{voice}/multi-stream-input"
    key_header = "xi-api-key", ""
    failure = {"error": "internal_error", "message": "out of memory"}
    is_timed = True

    async def opened(self):
        assert self.request.query["output_format"] == "pcm_24000"
        self.texts = {}

    async def take(self, message):
        from elevenlabs.types.final_output_multi import FinalOutputMulti
        from elevenlabs.types.websocket_tts_client_message_multi import WebsocketTtsClientMessageMulti

        assert (
            message.keys()
            <= checked(WebsocketTtsClientMessageMulti, message).keys()
            & WebsocketTtsClientMessageMulti.model_fields.keys()
        )
        context_id = message["context_id"]
        assert context_id in self.texts or message["text"] == " "
        self.texts[context_id] = self.texts.get(context_id, "") + message.get("text", "")
        if message.get("flush"):
            self.begin(context_id, self.texts[context_id])
        if message.get("close_context"):
            self.stop(context_id)
            await self.send({"isFinal": True, "contextId": context_id}, FinalOutputMulti)

    async def say(self, context_id, word, place, audio):
        from elevenlabs.types.audio_output_multi import AudioOutputMulti

        step = round(1000 * WORD_S) // (len(word) + 1)
        timed = {
            "chars": [*word, " "],
            "charStartTimesMs": [step * at for at in range(len(word) + 1)],
            "charDurationsMs": [step] * (len(word) + 1),
        }
        await self.send(
            {"audio": audio, "contextId": context_id, "alignment": timed if self.is_timed else None},
            AudioOutputMulti,
        )

    async def said(self, context_id):
        """It says that only once the context has been closed."""


ASR_TALKS, TTS_TALKS = (Vllm, OpenAi, Deepgram, Flux), (Cartesia, ElevenLabs)
