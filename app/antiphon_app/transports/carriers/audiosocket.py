"""Asterisk's AudioSocket: frames of a type, a length and a payload, over plain TCP."""

import asyncio
import struct
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog

from antiphon.call.session import Session
from antiphon.tasks import Tasks, first_of
from antiphon.transport.protocol import Reason
from antiphon_app.server.admission import Admission
from antiphon_app.server.call_runner import run_call
from antiphon_app.server.limits import MOST_UNREAD, UNREAD
from antiphon_app.server.refusals import RefusedError
from antiphon_app.transports.media.codecs import Narrowband
from antiphon_app.transports.media.listeners import Gate
from antiphon_app.transports.media.paced_line import PacedLine
from antiphon_app.transports.media.packet_input import PacketInput

HANG_UP, ID, KEY, AUDIO, ERROR = 0x00, 0x01, 0x03, 0x10, 0xFF
OTHER_RATES = range(0x11, 0x19)
ID_WITHIN_S = 5

OTHER_RATE = Reason("unknown_codec", "AudioSocket audio must be 8 kHz, as the dialplan application sends it.")

log = structlog.get_logger()


class AudioSocketLine(PacedLine):
    name = "audiosocket"

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, timeout_s: float) -> None:
        super().__init__()
        self._reader, self._writer, self._timeout_s = reader, writer, timeout_s
        self._codec = Narrowband(None)
        self._input = PacketInput(self._codec)

    async def receive(self, session: Session) -> Reason | None:
        return await first_of(self._read(session), self._write(), self._input.run(session, self._timeout_s))

    async def hang_up(self, reason: Reason | None) -> None:
        self._writer.write(_frame(HANG_UP, b""))

    async def _read(self, session: Session) -> Reason | None:
        with suppress(asyncio.IncompleteReadError, OSError):
            while (frame := await _read_frame(self._reader))[0] not in (HANG_UP, ERROR):
                kind, payload = frame
                if kind == AUDIO:
                    self._input.push(payload)
                elif kind == KEY:
                    session.press_key(payload.decode("latin-1"))
                elif kind in OTHER_RATES:
                    return OTHER_RATE
                await asyncio.sleep(0)
        return None

    async def _write(self) -> Reason | None:
        async for frame in self.frames():
            if self._writer.transport.get_write_buffer_size() > MOST_UNREAD:
                break
            self._writer.write(_frame(AUDIO, self._codec.encode(frame)))
        return UNREAD


@asynccontextmanager
async def listen_for_asterisk(admission: Admission) -> AsyncIterator[None]:
    settings, tasks = admission.settings, Tasks()
    gate = Gate("audiosocket", settings.audiosocket)

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            if not gate.lets_in(writer.get_extra_info("peername")[0]):
                return
            async with asyncio.timeout(ID_WITHIN_S):
                kind, payload = await _read_frame(reader)
            if kind != ID or len(payload) != 16:
                log.warning("a connection to audiosocket.port did not begin with a UUID, so it was closed")
                return
            with admission.slot() as runtime:
                line = AudioSocketLine(reader, writer, settings.call.media_timeout_s)
                session = runtime.new_session(line, {"uuid": str(uuid.UUID(bytes=payload))})
                await run_call(session, line, admission)
        except (RefusedError, asyncio.IncompleteReadError, OSError):
            pass  # closing the connection lets the dialplan go on to its next step
        finally:
            writer.transport.abort() if writer.transport.get_write_buffer_size() else writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.spawn(answer(reader, writer))

    try:
        server = await asyncio.start_server(accept, settings.audiosocket.host, settings.audiosocket.port)
    except OSError as error:
        raise gate.cannot_listen(error) from None
    try:
        yield
    finally:
        server.close()
        await tasks.close()


async def _read_frame(reader: asyncio.StreamReader) -> tuple[int, bytes]:
    kind, length = struct.unpack(">BH", await reader.readexactly(3))
    return kind, await reader.readexactly(length)


def _frame(kind: int, payload: bytes) -> bytes:
    return struct.pack(">BH", kind, len(payload)) + payload
