"""A carrier's media stream over a WebSocket, as a transport."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator
from dataclasses import replace
from itertools import count

import structlog
from starlette.websockets import WebSocket

from antiphon.audio.g711 import MU_LAW
from antiphon.audio.pcm import CALL_RATE
from antiphon.call.session import Session
from antiphon.errors import RequestError
from antiphon.events import Event, ReplyAudio
from antiphon.tasks import first_of
from antiphon.transport.protocol import Reason, TransportCapabilities
from antiphon_app.server.limits import UNREAD
from antiphon_app.server.sockets.protocols import control_of
from antiphon_app.transports.carriers.carrier import Carrier, Json
from antiphon_app.transports.media.codecs import LAWS, Narrowband
from antiphon_app.transports.media.packet_input import NO_MEDIA, PacketInput
from antiphon_app.transports.realtime.outbox import Outbox
from antiphon_app.transports.realtime.reading import SMALL, read_json
from antiphon_app.transports.realtime.transport import close_code

STREAM = TransportCapabilities(lead_s=0.4, can_pause=True, reports_playback=True, transfers=True)
MARK_EVERY_MS = 100
MEDIA_WITHIN_S = 10

BAD_STREAM = Reason(
    "invalid_stream", "The stream did not begin with the `start` of the call that was answered."
)

log = structlog.get_logger()


class MediaStream:
    def __init__(self, socket: WebSocket, carrier: Carrier) -> None:
        self.name = carrier.name
        self.capabilities = replace(STREAM, sends_keys=carrier.sends_keys)
        self._socket = socket
        self._carrier = carrier
        self._outbox = Outbox(socket, json.dumps)
        self._messages = self._read()
        self._start: Json = {}
        self._address: Json = {}
        self._session: Session | None = None
        self._encoder = Narrowband(MU_LAW)
        self._input = PacketInput(self._encoder)
        self._names = map(str, count())
        self._marks: dict[
            str, tuple[str, float]
        ] = {}  # that have not come back: the item, and how far into it
        self._item_id = ""
        self._sent_ms = self._marked_ms = 0.0

    async def open(self, call_sid: str) -> Reason | None:
        """Returns once audio is flowing, or with the reason that it will not."""
        try:
            async with asyncio.timeout(MEDIA_WITHIN_S):
                self._start = await anext(one async for one in self._messages if one.get("event") == "start")
                if not self._carrier.is_stream_of(self._start, call_sid):
                    return BAD_STREAM
                if (encoding := self._carrier.encoding_in(self._start)) not in LAWS:
                    return Reason(
                        "unknown_codec", f"The stream is {encoding[:40]}; have it sent as PCMU or PCMA."
                    )
                self._address, self._input = (
                    self._carrier.address(self._start),
                    PacketInput(Narrowband(LAWS[encoding])),
                )
                while not self._input.began.is_set():
                    self._take(await anext(self._messages))
        except (TimeoutError, StopAsyncIteration):
            return NO_MEDIA
        except (KeyError, TypeError):
            return BAD_STREAM
        return None

    def reception(self) -> None:
        return None

    def round_trip_s(self) -> float | None:
        return control_of(self._socket).round_trip_s()

    def send_audio(self, audio: ReplyAudio) -> None:
        if is_new := audio.item_id != self._item_id:
            self._item_id, self._sent_ms = audio.item_id, 0
        self._send("media", media={"payload": base64.b64encode(self._encoder.encode(audio.samples)).decode()})
        self._sent_ms += 1000 * len(audio.samples) / CALL_RATE
        if is_new or self._sent_ms - self._marked_ms >= MARK_EVERY_MS:
            self._marks[name := next(self._names)] = self._item_id, self._sent_ms
            self._marked_ms = self._sent_ms
            self._send("mark", mark={"name": name})

    def flush(self, item_id: str, may_resume: bool) -> None:
        """The marks that `clear` sends back were never reached, so they are forgotten first."""
        unreached = [ms for item, ms in self._marks.values() if item == item_id]
        if self._session and may_resume and unreached:
            self._session.limit_playback(item_id, unreached[0])
        self._marks.clear()
        self._send("clear")

    def send_event(self, event: Event) -> None:
        """A telephone carries none."""

    async def transfer(self, target: str) -> None:
        await self._carrier.transfer(self._start, target)

    async def send_keys(self, keys: str) -> None:
        await self._carrier.send_keys(self._start, keys)

    async def receive(self, session: Session) -> Reason | None:
        async def take_all() -> None:
            async for message in self._messages:
                self._take(message)

        self._session = session
        hearing = self._input.run(session, self._carrier.settings.call.media_timeout_s)
        reason = await first_of(take_all(), hearing, self._outbox.keep_sending(), self._outbox.overflow())
        return UNREAD if self._outbox.has_overflowed else reason

    async def hang_up(self, reason: Reason | None) -> None:
        """The carrier then goes on to the `Hangup` that the webhook gave it."""
        await self._outbox.close(None, close_code(reason), reason.code if reason else "")

    async def _read(self) -> AsyncIterator[Json]:
        while (received := await self._socket.receive())["type"] == "websocket.receive":
            try:
                message = read_json((received.get("text") or "")[:SMALL])
            except RequestError:
                message = {}
            if message.get("event") == "stop":
                return
            yield message
            await asyncio.sleep(0)

    def _take(self, message: Json) -> None:
        match message:
            case {"event": "media", "media": {"payload": str(payload)} as media}:
                try:
                    audio = base64.b64decode(payload)
                    if str(media.get("track", "inbound")).startswith("inbound"):
                        self._input.push(audio, self._carrier.timestamp_of(media, len(audio)))
                except (ValueError, TypeError):
                    pass  # as though it had been lost
            case {"event": "mark", "mark": {"name": str(name)}} if name in self._marks and self._session:
                self._session.report_playback(*self._marks.pop(name), underruns=0)
            case {"event": "dtmf", "dtmf": {"digit": str(key)}} if self._session:
                self._session.press_key(key)
            case {"event": "error"}:
                log.warning(f"{self.name} reported an error", detail=str(message.get("payload"))[:300])

    def _send(self, event: str, **fields: Json) -> None:
        self._outbox.add({"event": event, **self._address, **fields})
