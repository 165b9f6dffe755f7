"""A caller on each kind of line, for tests and benchmarks. Each has a microphone, and notes what it hears."""

import asyncio
import base64
import json
import random
import re
import socket
import struct
import uuid
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from fractions import Fraction
from xml.etree import ElementTree

import av
from aiortc import MediaStreamTrack, RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from aiortp.dtmf import DTMF_EVENTS, DtmfEvent
from aiortp.packet import RtpPacket
from aiosipua import SipUAC, SipUAS, build_sdp
from twilio.request_validator import RequestValidator
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from antiphon.audio.pcm import CALL_RATE, from_pcm16, to_pcm16
from antiphon.tasks import Tasks
from antiphon_app.simulate.loudspeaker import AUDIBLE
from antiphon_app.simulate.microphone import Microphone
from antiphon_app.transports.media.codecs import Narrowband, codec_named
from antiphon_app.transports.media.rtp_tap import tap_aiortc
from antiphon_app.transports.sip.udp import Signalling
from tests.server.clients import eventually, fetch

PUBLIC_URL, TOKEN = "https://voice.example.com", "twilio token"
TWILIO = (f"server.public_url={PUBLIC_URL}", f"twilio.auth_token={TOKEN}")
FORM = {"From": "+15550100", "To": "+15550199", "CallSid": "CA1", "AccountSid": "AC1", "Empty": ""}


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Phone:
    def __init__(self, loss=0.0, jitter_s=0.0, seed=0):
        self.microphone = Microphone()
        self.sounds = []  # when each audible piece starts and stops playing
        self.events = []
        self.is_over = asyncio.Event()
        self.now = asyncio.get_running_loop().time
        self.loss, self._jitter_s, self._chance = loss, jitter_s, random.Random(seed)
        self._plays_until = 0
        self._tasks = Tasks()
        self._exit = AsyncExitStack()

    @asynccontextmanager
    async def calling(self, *where, **options):
        async with self._exit:
            self._exit.push_async_callback(self._tasks.close)
            await self.open(*where, **options)
            self.microphone = Microphone()
            self.speaking = self._tasks.spawn(self.microphone.run(self.speak))
            yield self

    def play(self, samples, rate):
        starts_at = max(self.now(), self._plays_until)
        self._plays_until = starts_at + len(samples) / rate
        if len(loud := (abs(samples) > AUDIBLE).nonzero()[0]):
            self.sounds.append((starts_at + loud[0] / rate, starts_at + loud[-1] / rate))

    def play_at_once(self, samples, rate):
        """For a line that is paced by its sender."""
        self._plays_until = 0
        self.play(samples, rate)

    def drop_unplayed(self):
        now, self._plays_until = self.now(), 0
        self.sounds = [(start, min(end, now)) for start, end in self.sounds if start < now]

    def over_the_network(self, send):
        if self._chance.random() >= self.loss:
            self._tasks.call_later(self._chance.uniform(0, self._jitter_s), send)

    async def hears(self, after=0):
        await eventually(lambda: any(after < start <= self.now() for start, _ in self.sounds))
        return next(start for start, _ in self.sounds if start > after)

    def seen(self, kind):
        return [event for event in self.events if event["type"] == kind]


class WebSocketPhone(Phone):
    async def open(self, port):
        self._socket = await self._exit.enter_async_context(
            connect(f"ws://127.0.0.1:{port}/v1/realtime", proxy=None)
        )
        self._tasks.spawn(self._listen())

    async def speak(self, frame):
        audio = base64.b64encode(to_pcm16(frame)).decode()
        await self._socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": audio}))

    async def _listen(self):
        async for message in self._socket:
            if (event := json.loads(message))["type"] == "response.output_audio.delta":
                self.play(from_pcm16(base64.b64decode(event["delta"])), CALL_RATE)


async def twilio_webhook(port, token=TOKEN, signed_for=PUBLIC_URL, query=""):
    signature = RequestValidator(token).compute_signature(f"{signed_for}/v1/twilio/voice{query}", FORM)
    url = f"http://127.0.0.1:{port}/v1/twilio/voice{query}"
    return await fetch(url, {"X-Twilio-Signature": signature}, "POST", data=FORM)


async def stream_url(answer, port):
    url = ElementTree.fromstring(await answer.text()).find("Connect/Stream").get("url")
    return url.replace("wss://voice.example.com", f"ws://127.0.0.1:{port}")


class TwilioPhone(Phone):
    """With `stalls`, it plays nothing, and so sends no mark back until it is cleared."""

    async def open(self, port, url=None, start=None, stalls=False):
        self._codec, self._marks, self._stalls, self._chunks = codec_named("PCMU"), [], stalls, 0
        url = url or await stream_url(await twilio_webhook(port), port)
        self.socket = await self._exit.enter_async_context(connect(url, proxy=None))
        usual = {"callSid": "CA1", "accountSid": "AC1", "mediaFormat": {"encoding": "audio/x-mulaw"}}
        await self.send("connected", protocol="Call")
        await self.send("start", start=usual | (start or {}))
        self._tasks.spawn(self._listen())

    async def send(self, event, **fields):
        with suppress(ConnectionClosed):
            await self.socket.send(json.dumps({"event": event, "streamSid": "MZ1", **fields}))

    async def speak(self, frame):
        self._chunks += 1
        payload = base64.b64encode(self._codec.encode(frame)).decode()
        await self.send("media", media={"track": "inbound", "chunk": str(self._chunks), "payload": payload})

    async def press(self, key):
        await self.send("dtmf", dtmf={"digit": key})

    async def _listen(self):
        with suppress(ConnectionClosed):
            async for text in self.socket:
                self.events.append(message := {**json.loads(text), "type": json.loads(text)["event"]})
                if message["event"] == "media":
                    self.play(self._codec.decode(base64.b64decode(message["media"]["payload"])), 8000)
                elif message["event"] == "mark":
                    self._marks.append(message["mark"])
                    self._stalls or self._tasks.spawn(
                        self._reach(message["mark"], self._plays_until - self.now())
                    )
                else:
                    self.drop_unplayed()
                    for mark in list(self._marks):
                        await self._reach(mark, 0)
        self.is_over.set()

    async def _reach(self, mark, after_s):
        await asyncio.sleep(after_s)
        if mark in self._marks:
            self._marks.remove(mark)
            await self.send("mark", mark=mark)


class AsteriskPhone(Phone):
    async def open(self, port):
        self._codec, self.id = Narrowband(None), uuid.uuid4()
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
        self._exit.callback(self._writer.close)
        self.send(0x01, self.id.bytes)
        self._tasks.spawn(self._listen())

    def send(self, kind, payload):
        self._writer.write(struct.pack(">BH", kind, len(payload)) + payload)

    async def speak(self, frame):
        self.is_over.is_set() or self.send(0x10, self._codec.encode(frame))

    async def press(self, key):
        self.send(0x03, key.encode())

    async def _listen(self):
        with suppress(asyncio.IncompleteReadError, OSError):
            while (head := await self._reader.readexactly(3)) == b"\x10\x01\x40":
                self.play_at_once(self._codec.decode(await self._reader.readexactly(320)), 8000)
            self.events.append({"type": head})
        self.is_over.set()


class SipPhone(Phone, asyncio.DatagramProtocol):
    async def listen(self):
        self.port = free_udp_port()
        signalling = Signalling(local_addr=("127.0.0.1", self.port))
        self.uac = SipUAC(signalling)
        self.uas = SipUAS(signalling, uac=self.uac)
        self.uas.on_bye = lambda *_: self.is_over.set()
        await self.uas.start()
        self._exit.push_async_callback(self.uas.stop)
        self._rtp, _ = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: self, ("127.0.0.1", 0)
        )
        self._exit.callback(self._rtp.close)
        self.rtp_port, self._sent, self._codec, self._type = (
            self._rtp.get_extra_info("sockname")[1],
            0,
            codec_named("PCMU"),
            0,
        )

    async def open(self, port, payload_type=0, codec="PCMU"):
        await self.listen()
        offer = build_sdp("127.0.0.1", self.rtp_port, payload_type, codec)
        self.call = self.uac.send_invite(
            "sip:+15550100@127.0.0.1", "sip:desk@127.0.0.1", ("127.0.0.1", port), offer
        )
        await self.call.wait_answered(60)
        self._exit.callback(self.call.hangup, self.uac)
        self._codec, self._type, self.far_end = (
            codec_named(codec),
            payload_type,
            self.call.sdp_answer.rtp_address,
        )

    def datagram_received(self, data, _):
        packet = RtpPacket.parse(data)
        if packet.payload_type == self._type:
            self.play_at_once(self._codec.decode(packet.payload), 8000)
        elif (key := DtmfEvent.parse(packet.payload)).end:
            self.events.append({"type": "key", "key": key.digit, "at": packet.timestamp})

    def _packet(self, payload_type, payload):
        self._sent += 1
        timestamp = (2**32 - 8000 + self.microphone.position // 3) % 2**32  # so that it soon wraps
        return RtpPacket(payload_type, 0, self._sent, timestamp, 1, payload).serialize()

    async def speak(self, frame):
        data = self._packet(self._type, self._codec.encode(frame))
        self.over_the_network(lambda: self._rtp.sendto(data, self.far_end))

    async def press(self, key):
        self._rtp.sendto(
            self._packet(101, DtmfEvent(DTMF_EVENTS[key], True, 10, 800).serialize()), self.far_end
        )
        await asyncio.sleep(0.1)


class WebRtcPhone(Phone):
    """`post` sends its offer, and returns the answer and the call's address."""

    async def open(self, port, post=None, only_relayed=False):
        packets, codec = asyncio.Queue(), codec_named("opus")

        class Track(MediaStreamTrack):
            kind, recv = "audio", staticmethod(packets.get)

        self._packets, self._codec = packets, codec
        self.peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        self._exit.push_async_callback(self.peer.close)
        transceiver = self.peer.addTransceiver(Track(), "sendrecv")
        tap_aiortc(
            transceiver.receiver,
            lambda _, __, payload: self.play_at_once(codec.decode(payload), 48_000),
            48_000,
        )
        self.channel = self.peer.createDataChannel("oai-events")
        self.channel.on("message", lambda text: self.events.append(json.loads(text)))
        self.channel.on("close", self.is_over.set)
        await self.peer.setLocalDescription()
        offer = self.peer.localDescription.sdp
        if only_relayed:  # given wrong ports, the server cannot come directly either
            offer = re.sub(r"(a=candidate:\S+ \d+ udp \d+ \S+) \d+", r"\1 9", offer)
        self.answer, self.location = await (post or post_offer)(port, offer)
        lines = [one for one in self.answer.splitlines(True) if not only_relayed or "typ host" not in one]
        await self.peer.setRemoteDescription(RTCSessionDescription("".join(lines), "answer"))
        await eventually(lambda: self.events)
        dtls = transceiver.sender.transport
        send = dtls._send_rtp

        async def send_if_open(data):
            with suppress(ConnectionError):
                await send(data)

        async def impaired(data):
            self.over_the_network(lambda: self._tasks.spawn(send_if_open(data)))

        dtls._send_rtp = impaired

    async def speak(self, frame):
        packet = av.Packet(self._codec.encode(frame))
        packet.pts, packet.time_base = self.microphone.position, Fraction(1, CALL_RATE)
        self._packets.put_nowait(packet)

    def send(self, kind, **fields):
        self.channel.send(json.dumps({"type": kind, **fields}))


async def post_offer(port, sdp, headers=None):
    headers = {"Content-Type": "application/sdp", **(headers or {})}
    answer = await fetch(f"http://127.0.0.1:{port}/v1/realtime/calls", headers, "POST", data=sdp)
    assert answer.status == 201, await answer.text()
    return await answer.text(), answer.headers["Location"]
