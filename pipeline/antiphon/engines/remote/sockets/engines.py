"""The part of a WebSocket engine that is the same for every maker."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from typing import ClassVar, Generic, TypeVar

from antiphon.audio.pcm import Samples, from_pcm16
from antiphon.engines.asr.live import LiveAsr
from antiphon.engines.capabilities import Capabilities, VoiceTraits
from antiphon.engines.protocols import Asr, Speech, Transcript, Tts
from antiphon.engines.remote.http import Route
from antiphon.engines.remote.sockets.connection import Connection
from antiphon.engines.remote.sockets.pool import Pool
from antiphon.engines.runtime.job import current_job
from antiphon.engines.runtime.opening import Opened, Resources
from antiphon.ids import new_id
from antiphon.settings import AsrSettings, EngineSettings, TtsSettings

S = TypeVar("S", bound=EngineSettings)

LONGEST_TRANSCRIPT = 50_000  # characters


class PcmPieces:
    """Decodes 16-bit PCM whose pieces may end in mid-sample."""

    def __init__(self) -> None:
        self._odd = b""

    def push(self, data: bytes) -> Samples:
        whole = len(data := self._odd + data) // 2 * 2
        self._odd = data[whole:]
        return from_pcm16(data[:whole])


class _SocketEngine(ABC, Generic[S]):
    default_model: ClassVar[str | None] = None
    outside_calls_share: ClassVar[bool]

    def __init__(self, settings: S) -> None:
        self.settings = settings
        self.model = settings.model or self.default_model
        self.pool = Pool(self._connect, self.outside_calls_share)
        self._route = self.route()

    @abstractmethod
    def route(self) -> Route: ...

    def keep_alive(self) -> Mapping[str, str] | None:
        """A message that the server needs now and then on an idle connection."""
        return None

    async def greet(self, connection: Connection) -> None:
        """Sets a new connection up."""
        return

    async def aclose(self) -> None:
        await self.pool.aclose()
        await self._route.aclose()

    async def _connect(self) -> Connection:
        route = self._route
        connection = Connection(route, await route.open_socket(), self.keep_alive())
        try:
            async with asyncio.timeout(self.settings.timeout_s):
                await self.greet(connection)
        except BaseException as error:
            await connection.close()
            if isinstance(error, TimeoutError):
                raise route.failure(f"did not begin a session; check {route.stage}.engine") from None
            raise
        return connection


class SocketAsr(_SocketEngine[AsrSettings]):
    outside_calls_share = False

    @classmethod
    async def open(cls, settings: AsrSettings, resources: Resources) -> Opened[Asr]:
        engine = await resources.stack.enter_async_context(aclosing(cls(settings)))
        return Opened(
            LiveAsr(engine),
            engine.model,
            "remote",
            Capabilities(streams=True, during_call=engine.pool.during_call),
        )

    @abstractmethod
    def recognise(
        self, connection: Connection, audio: AsyncIterator[Samples]
    ) -> AsyncGenerator[Transcript, None]:
        """As `StreamingAsr.stream`. It sets `is_reusable` once the server is ready for other audio."""

    async def stream(self, audio: AsyncIterator[Samples]) -> AsyncGenerator[Transcript, None]:
        async with self.pool.lease() as connection, aclosing(self.recognise(connection, audio)) as results:
            connection.is_reusable = False
            async for heard in results:
                if len(heard.text) > LONGEST_TRANSCRIPT:
                    raise connection.route.failure(
                        "sent a transcript that does not end; see the server's log"
                    )
                yield heard


class SocketTts(_SocketEngine[TtsSettings]):
    outside_calls_share = True
    default_voice: ClassVar[str]
    speeds: ClassVar[tuple[float, float]]  # the slowest and the fastest

    @classmethod
    async def open(cls, settings: TtsSettings, resources: Resources) -> Opened[Tts]:
        engine = await resources.stack.enter_async_context(aclosing(cls(settings)))
        traits = VoiceTraits(engine.voice, changes_speed=True)
        return Opened(
            engine, engine.model, "remote", Capabilities(voice=traits, during_call=engine.pool.during_call)
        )

    @property
    def voice(self) -> str:
        return self.settings.voice or self.default_voice

    @abstractmethod
    def speak(
        self, connection: Connection, context_id: str, text: str, speed: float
    ) -> AsyncGenerator[Speech, None]:
        """It passes over the messages of other contexts, which are the remains of cancelled ones."""

    @abstractmethod
    def cancellation(self, context_id: str) -> Mapping[str, object]: ...

    async def stream(self, text: str, context: str = "") -> AsyncGenerator[Speech, None]:
        if not any(character.isalnum() for character in text):
            return
        speed = min(max(self.settings.speed * current_job().voicing.speed, self.speeds[0]), self.speeds[1])
        context_id, has_spoken = new_id("chunk"), False
        async with self.pool.lease() as connection:
            try:
                async with aclosing(self.speak(connection, context_id, text, speed)) as pieces:
                    async for speech in pieces:
                        has_spoken |= bool(len(speech.samples))
                        yield speech
            except (asyncio.CancelledError, GeneratorExit):
                await connection.send(self.cancellation(context_id))
                raise
            if not has_spoken:
                raise connection.route.failure("sent no audio; check tts.model and tts.voice")
