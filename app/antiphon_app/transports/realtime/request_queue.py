"""Keeps a client's requests in order behind one whose audio is being transcribed, and lets urgent ones by."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from antiphon.tasks import Signal
from antiphon_app.transports.realtime import client_events as client
from antiphon_app.transports.realtime.client_items import ClientItem, ContentPart, Fields

MOST_WAITING = 256
MOST_WAITING_BYTES = 4 * 2**20

_URGENT = (client.ResponseCancel, client.OutputClear, client.ItemTruncate, client.Playback)
_AFFECT_INPUT = (client.AudioAppend, client.AudioCommit, client.AudioClear, client.SessionUpdate)


@dataclass
class ClientRequest:
    event: Fields
    event_id: object
    size: int
    is_withdrawn: bool = False


def untranscribed(event: Fields) -> Iterator[tuple[str, ContentPart]]:
    """Yields each part of the event's items that has audio and no words, with its name for an error."""
    items: dict[str, ClientItem] = {}
    if isinstance(event, client.ItemCreate):
        items = {"item": event.item}
    elif isinstance(event, client.ResponseCreate) and event.response:
        items = {f"response.input.{at}": item for at, item in enumerate(event.response.input or ())}
    for under, item in items.items():
        for at, part in enumerate(item.content or ()):
            if part.type == "input_audio" and part.transcript is None and part.audio is not None:
                yield f"{under}.content.{at}.audio", part


class RequestQueue:
    def __init__(self, carry_out: Callable[[ClientRequest], Awaitable[None]]) -> None:
        self.waiting: deque[ClientRequest] = deque()  # the first is being carried out
        self._carry_out = carry_out
        self._changed = Signal()

    async def submit(self, request: ClientRequest) -> None:
        """Carries the request out now if it need not wait. A full queue holds up the client's socket."""
        if not self._must_wait(request.event):
            await self._carry_out(request)
            return
        await self._changed.until(self._has_room)
        self.waiting.append(request)
        self._changed.notify()

    async def run(self) -> None:
        while True:
            await self._changed.until(lambda: bool(self.waiting))
            await self._carry_out(self.waiting[0])
            self.waiting.popleft()
            self._changed.notify()

    def _must_wait(self, event: Fields) -> bool:
        if isinstance(event, client.AudioAppend):  # or the caller could not interrupt meanwhile
            return any(isinstance(request.event, _AFFECT_INPUT) for request in self.waiting)
        return any(untranscribed(event)) or (bool(self.waiting) and not isinstance(event, _URGENT))

    def _has_room(self) -> bool:
        size = sum(request.size for request in islice(self.waiting, 1, None))
        return len(self.waiting) < MOST_WAITING and size < MOST_WAITING_BYTES
