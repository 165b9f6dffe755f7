"""One WebRTC connection, on aiortc: its negotiation, its audio and its data channel."""

import asyncio
import ipaddress
import re
from collections.abc import AsyncIterator, Callable
from fractions import Fraction

import av
from aioice import ice
from aiortc import (
    MediaStreamTrack,
    RTCConfiguration,
    RTCDataChannel,
    RTCIceServer,
    RTCPeerConnection,
    RTCRtpSender,
    RTCSessionDescription,
)
from aiortc.sdp import SessionDescription

from antiphon.audio.pcm import Samples
from antiphon.errors import RequestError
from antiphon.settings import Settings
from antiphon_app.transports.media.codecs import Codec, codec_named
from antiphon_app.transports.media.paced_line import FRAME_S
from antiphon_app.transports.media.packet_input import PacketInput
from antiphon_app.transports.media.rtp_tap import replace_private, tap_aiortc

CODECS = ("opus", "pcmu", "pcma")
MOST_CANDIDATES = 32
MOST_SECTIONS = 4
MOST_QUEUED = 2**22  # characters of events that have come and not been read

_HOST_CANDIDATE = re.compile(r"^a=candidate:(\S+) (\d+) udp (\d+) (\S+) (\d+) typ host\r\n", re.MULTILINE)
_all_addresses = ice.get_host_addresses


class _Voice(MediaStreamTrack):
    kind = "audio"

    def __init__(self, frames: AsyncIterator[Samples], codec: Callable[[], Codec]) -> None:
        super().__init__()
        self._frames, self._codec, self._count = frames, codec, 0

    async def recv(self) -> av.Packet:  # type: ignore[type-arg, unused-ignore]
        """Already encoded, or aiortc would make 96 kbit/s of stereo in a thread."""
        packet = av.Packet(self._codec().encode(await anext(self._frames)))
        packet.pts, packet.time_base = self._count, Fraction(1, round(1 / FRAME_S))
        self._count += 1
        return packet


class Peer:
    def __init__(self, settings: Settings, frames: AsyncIterator[Samples]) -> None:
        self.is_open, self.is_closed = asyncio.Event(), asyncio.Event()
        self.has_overflowed = False
        self._settings = settings
        self._connection = RTCPeerConnection(RTCConfiguration(iceServers=_ice_servers(settings)))
        self._voice = _Voice(frames, lambda: self._codec)
        self._channel: RTCDataChannel | None = None
        self._messages: asyncio.Queue[str | bytes] = asyncio.Queue()
        self._queued = 0
        self._connection.on("datachannel", self._take_channel)
        self._connection.on("connectionstatechange", self._note_state)

    async def answer(self, offer: str) -> str:
        """It holds every candidate, since OpenAI's clients do not trickle."""
        self._expects_channel = "m=application" in offer
        transceiver = self._connection.addTransceiver(self._voice, "sendrecv")
        known = RTCRtpSender.getCapabilities("audio").codecs
        transceiver.setCodecPreferences([one for one in known if one.mimeType[6:].lower() in CODECS])
        try:
            await self._connection.setRemoteDescription(RTCSessionDescription(_screened(offer), "offer"))
            answer = await self._connection.createAnswer()
            sections = SessionDescription.parse(answer.sdp).media
            chosen = next(codec for media in sections if media.kind == "audio" for codec in media.rtp.codecs)
            self._codec = codec_named(chosen.name)
        except Exception as error:  # its parser raises whatever a bad line happens to cause
            reason = str(error).partition("\n")[0][:200] or "it has no usable audio"
            fix = "Send a WebRTC offer with one audio track, in Opus or G.711."
            raise RequestError(
                "invalid_offer", f"The offer cannot be used ({reason}). {fix}", "sdp"
            ) from None
        transceiver.setCodecPreferences([one for one in known if one.mimeType == chosen.mimeType])
        self.input = PacketInput(self._codec)
        self.reception = tap_aiortc(
            transceiver.receiver,
            lambda kind, at, payload: self.input.push(payload, at) if kind == chosen.payloadType else None,
            self._codec.rate,
        )
        replace_private(ice, "get_host_addresses", self._addresses)
        await self._connection.setLocalDescription(answer)
        assert self._connection.localDescription
        return self._with_public_address(self._connection.localDescription.sdp)

    async def next_message(self) -> str | bytes:
        self._queued -= len(message := await self._messages.get())
        return message

    def send(self, text: str) -> None:
        if self._channel and self._channel.readyState == "open":
            self.has_overflowed |= self._channel.bufferedAmount > MOST_QUEUED
            if self.has_overflowed:
                self.is_closed.set()
            else:
                self._channel.send(text)

    async def close(self) -> None:
        await self._connection.close()

    def _take_channel(self, channel: RTCDataChannel) -> None:
        if self._channel is None:
            self._channel = channel
            channel.on("message", self._take_message)
            channel.on("close", self.is_closed.set)
            self.is_open.set()

    def _take_message(self, message: str | bytes) -> None:
        """A data channel cannot be told to wait, so a client that is too far ahead is let go."""
        self._queued += len(message)
        if self._queued + 100 * self._messages.qsize() > MOST_QUEUED:
            self.has_overflowed = True
            self.is_closed.set()
        else:
            self._messages.put_nowait(message)

    def _note_state(self) -> None:
        if self._connection.connectionState in ("failed", "closed"):
            self.is_closed.set()
        elif self._connection.connectionState == "connected" and not self._expects_channel:
            self.is_open.set()

    def _addresses(self, use_ipv4: bool, use_ipv6: bool) -> list[str]:
        """aioice would listen on every address but loopback, whatever the server does."""
        if chosen := self._settings.webrtc.addresses:
            return list(map(str, chosen))
        host = self._settings.server.host.lower().replace("localhost", "127.0.0.1")
        return (
            [host]
            if _is_address(host) and not ipaddress.ip_address(host).is_unspecified
            else _all_addresses(use_ipv4, use_ipv6)
        )

    def _with_public_address(self, sdp: str) -> str:
        def twice(line: re.Match[str]) -> str:
            name, component, priority, address, port = line.groups()
            if not public or (":" in address) != (public.version == 6):
                return line[0]
            seen = f"{int(priority) // 2} {public} {port} typ srflx raddr {address} rport {port}"
            return f"{line[0]}a=candidate:{name[:20]}p {component} udp {seen}\r\n"

        public = self._settings.webrtc.public_ip
        return _HOST_CANDIDATE.sub(twice, sdp)


def _ice_servers(settings: Settings) -> list[RTCIceServer]:
    """An empty list keeps aiortc from asking Google's."""
    webrtc = settings.webrtc
    password = webrtc.turn_password.get_secret_value() if webrtc.turn_password else None
    return [RTCIceServer(url, webrtc.turn_username, password) for url in (webrtc.stun, webrtc.turn) if url]


def _screened(offer: str) -> str:
    """Without the candidates that are names, which would each take a second of multicast to look up.

    The client's own checks show its address, so the list must not be marked as complete.
    """
    lines = offer.splitlines()
    if (
        sum(line.startswith("m=") for line in lines) > MOST_SECTIONS
        or sum(line.startswith("m=audio") for line in lines) != 1
    ):
        raise ValueError("it should have one audio section")
    if not any(line.startswith("a=fingerprint:") for line in lines):
        raise ValueError("it has no fingerprint")
    usable = [line for line in lines if line.startswith("a=candidate:") and _is_address(line.split()[4])]
    kept = set(usable[:MOST_CANDIDATES])
    return "".join(
        f"{line}\r\n"
        for line in lines
        if line in kept or not line.startswith(("a=candidate:", "a=end-of-candidates"))
    )


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True
