"""One `/v1/speak` request, and the messages that it has for every connection that asked for it."""

import asyncio
import base64
import json
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import asdict

from antiphon.audio.pcm import CALL_RATE, to_pcm16
from antiphon.errors import RequestError, describe
from antiphon.speak.tts_stream import Caption, TtsStream
from antiphon.tasks import Signal
from antiphon_app.server.refusals import RETRY_AFTER_S, STATUS_OF_REASON
from antiphon_app.server.speech.service import READ_WITHIN_S

MESSAGES_KEPT = 300  # up to a minute of audio, in 4 MB
MESSAGES_AHEAD = 5  # of the fastest listener


def error_message(request_id: str | None, error: Exception) -> str:
    if not isinstance(error, RequestError):
        error = RequestError("engine_error", describe(error))
    fields: dict[str, object] = {"code": error.code, "message": str(error), "param": error.param}
    if STATUS_OF_REASON.get(error.code) == 503:
        fields["retry_after_ms"] = RETRY_AFTER_S * 1000
    return json.dumps({"type": "error", "id": request_id, **fields})


class Broadcast:
    """It keeps pace with its fastest listener, so that a dead connection cannot hold up its replacement."""

    def __init__(
        self, request_id: str, order: object, tts_stream: TtsStream, ended: Callable[[], None]
    ) -> None:
        """`order` is all that was asked for, to tell a repeat from a different request."""
        self.id = request_id
        self.order = order
        self.text_stream = tts_stream.text_stream
        self._tts_stream = tts_stream
        self._ended: Callable[[], None] | None = ended
        self._kept: deque[tuple[int, str]] = deque(maxlen=MESSAGES_KEPT)  # each with the next audio's seq
        self._posted = self._furthest_read = self._seq = self._listeners = 0
        self._status: str | None = None
        self._changed = Signal()
        self._task = asyncio.create_task(self._run())

    def join(self) -> int:
        """Returns where to `listen` from. Each listener must `leave`."""
        self._listeners += 1
        return self._posted - len(self._kept)

    def leave(self) -> None:
        self._listeners -= 1
        if not self._listeners:
            self._task.cancel()
            self._end()

    async def listen(self, at: int) -> AsyncGenerator[str, None]:
        """Every message between `started` and `done`."""
        while at < self._posted or self._status is None:
            if at < self._posted - len(self._kept):
                raise RequestError("too_slow", "Another connection read this request far faster. Ask again.")
            if at == self._posted:
                await self._changed.until(lambda: at < self._posted or self._status is not None)  # noqa: B023
                continue
            yield self._kept[at - self._posted][1]
            at += 1
            self._furthest_read = max(self._furthest_read, at)
            self._changed.notify()

    def started(self, joined: bool) -> str:
        first_seq, characters = self._kept[0][0] if self._kept else 0, self.text_stream.characters
        return self._message(
            "started", sample_rate=CALL_RATE, joined=joined, first_seq=first_seq, characters=characters
        )

    def done(self, status: str | None = None) -> str:
        return self._message("done", status=status or self._status, **asdict(self._tts_stream.figures))

    async def _run(self) -> None:
        try:
            async with aclosing(self._tts_stream.stream()) as stream:
                async for item in stream:
                    if isinstance(item, Caption):
                        self._post(self._message("chunk", **asdict(item)))
                    else:
                        audio = base64.b64encode(to_pcm16(item.samples)).decode()
                        self._post(self._message("audio", seq=self._seq, chunk=item.chunk, audio=audio))
                        self._seq += 1
                    await self._wait_for_a_listener()
            self._status = "completed"
        except Exception as error:
            self._post(error_message(self.id, error))
            self._status = "failed"
        self._end()
        self._changed.notify()

    async def _wait_for_a_listener(self) -> None:
        try:
            async with asyncio.timeout(READ_WITHIN_S):
                await self._changed.until(lambda: self._posted - self._furthest_read < MESSAGES_AHEAD)
        except TimeoutError:
            raise RequestError("timeout", f"Nothing was read for {READ_WITHIN_S} s. Ask again.") from None

    def _post(self, message: str) -> None:
        self._kept.append((self._seq, message))
        self._posted += 1
        self._changed.notify()

    def _end(self) -> None:
        if ended := self._ended:
            self._ended = None
            ended()

    def _message(self, kind: str, **fields: object) -> str:
        return json.dumps({"type": kind, "id": self.id, **fields})
