"""aiosipua's UDP transport, mended for Python 3.11, on which it logs a failed assertion as it starts."""

import asyncio
from typing import Any

from aiosipua.transport import UdpSipTransport


class Signalling(UdpSipTransport, asyncio.DatagramProtocol):
    async def start(self) -> None:
        loop = asyncio.get_running_loop()
        self._udp_transport, _ = await loop.create_datagram_endpoint(lambda: self, self.local_addr)

    def datagram_received(self, data: bytes, addr: tuple[Any, ...]) -> None:
        self._dispatch(data, addr[:2])
