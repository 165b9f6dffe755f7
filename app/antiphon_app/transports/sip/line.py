"""One SIP call's audio and keys, as a transport."""

import asyncio
import random
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from aiortp import RTPSession
from aiosipua import SdpMessage

from antiphon.call.session import Session
from antiphon.errors import AntiphonError
from antiphon.settings import Settings
from antiphon.tasks import first_of
from antiphon.transport.protocol import Reason, TransportCapabilities
from antiphon.transport.reception import Reception
from antiphon_app.transports.media.codecs import codec_named
from antiphon_app.transports.media.paced_line import FRAME_S, PACED, PacedLine
from antiphon_app.transports.media.packet_input import PacketInput
from antiphon_app.transports.media.rtp_tap import tap_aiortp

G711 = {0: "PCMU", 8: "PCMA"}  # by payload type
USUAL_KEYS_TYPE = 101
KEY_MS, KEY_EVERY_S = 120, 0.2
MEDIA_WITHIN_S = 2.0  # a telephone that leaves out silence sends nothing until its caller speaks
PORTS_TRIED = 50


@dataclass(frozen=True)
class Terms:
    """What the other end's SDP asks for."""

    address: tuple[str, int]
    payload_type: int
    keys_type: int | None
    is_held: bool

    @classmethod
    def of(cls, sdp: SdpMessage | None) -> Self | None:
        """None unless it offers plain G.711."""
        if not (sdp and (audio := sdp.audio) and sdp.rtp_address and "SAVP" not in audio.proto):
            return None
        types = [int(one) for one in audio.formats if one.isdigit() and int(one) in G711]
        keys = (
            c.payload_type
            for c in audio.codecs
            if (c.encoding_name.lower(), c.clock_rate) == ("telephone-event", 8000)
        )
        is_held = audio.direction in ("sendonly", "inactive")
        return cls(sdp.rtp_address, types[0], next(keys, None), is_held) if types else None


class SipLine(PacedLine):
    name = "sip"

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.port = 0
        self.left = asyncio.Event()  # the other end has hung up
        self.say_bye: Callable[[], object] = lambda: None
        self.refer: Callable[[str], Awaitable[None]] | None = None
        self._settings = settings
        self._session: Session | None = None
        self._timestamp = random.getrandbits(30)
        self._sending: asyncio.Task[None] | None = None

    @property
    def capabilities(self) -> TransportCapabilities:
        return replace(PACED, transfers=True, sends_keys=self.terms.keys_type is not None)

    async def bind(self, terms: Terms, port: int = 0) -> None:
        """Takes `port`, or else any pair of ports in the range."""
        sip, self.terms = self._settings.sip, terms
        ports = range(sip.rtp_ports[0] + sip.rtp_ports[0] % 2, sip.rtp_ports[1], 2)
        for self.port in [port] if port else random.sample(ports, min(len(ports), PORTS_TRIED)):
            if _is_free(sip.host, self.port):
                break
        else:
            raise AntiphonError("no port is free for the call's audio; widen sip.rtp_ports")
        self._codec = codec_named(G711[terms.payload_type])
        self._input = PacketInput(self._codec)
        self._rtp = await RTPSession.create(
            (sip.host, self.port),
            terms.address,
            terms.payload_type,
            dtmf_payload_type=terms.keys_type or USUAL_KEYS_TYPE,
        )
        self._rtp.on_dtmf = lambda key, _: self.press_key(key)
        self._rtp.on_cn = lambda _: self._input.keep_alive()
        self._reception = tap_aiortp(self._rtp, self._take, self._codec.rate)

    def reception(self) -> Reception:
        return self._reception

    def follow(self, terms: Terms) -> None:
        self.terms = terms
        self._rtp.update_remote(terms.address)

    def press_key(self, key: str) -> None:
        if self._session:
            self._session.press_key(key)

    async def until_media(self) -> None:
        """Starts to send, and waits for audio to come back, so that no greeting is said to nobody."""
        self._sending = asyncio.create_task(self._send())
        with suppress(TimeoutError):
            async with asyncio.timeout(MEDIA_WITHIN_S):
                await self._input.began.wait()

    async def receive(self, session: Session) -> Reason | None:
        async def until_left() -> None:
            await self.left.wait()

        self._session = session
        return await first_of(until_left(), self._input.run(session, self._settings.call.media_timeout_s))

    async def transfer(self, target: str) -> None:
        assert self.refer
        await self.refer(target)

    async def send_keys(self, keys: str) -> None:
        for key in keys:
            self._rtp.send_dtmf(key, KEY_MS, self._timestamp)
            await asyncio.sleep(KEY_EVERY_S)

    async def hang_up(self, reason: Reason | None) -> None:
        if not self.left.is_set():
            self.left.set()
            self.say_bye()

    async def close(self) -> None:
        if self._sending:
            self._sending.cancel()
        await self._rtp.close()

    def _take(self, payload_type: int, timestamp: int, payload: bytes) -> None:
        if payload_type == self.terms.payload_type:
            self._input.push(payload, timestamp)

    async def _send(self) -> None:
        async for frame in self.frames():
            if self.terms.is_held:
                self._input.keep_alive()
            else:
                self._rtp.send_audio(self._codec.encode(frame), self._timestamp)
            self._timestamp = (self._timestamp + round(FRAME_S * self._codec.rate)) % 2**32


def _is_free(host: str, port: int) -> bool:
    """With the one after it, which RTCP takes."""
    with suppress(OSError):
        for one in (port, port + 1):
            with socket.socket(
                socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM
            ) as probe:
                probe.bind((host, one))
        return True
    return False
