"""Lends KV caches to conversations. History is the truth: a cache counts only as far as it matches."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from antiphon.engines.llm.embedded.decoder import KvCache
from antiphon.engines.runtime import job
from antiphon.engines.runtime.job import Urgency
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.messages import Message

ABANDONED_AFTER_S = 60  # a slot idle for this long is recycled before more memory is taken
HANDOVER_S = 0.5  # how long to wait for a slot whose holder is leaving, before copying it instead


@dataclass(eq=False)
class Slot:
    cache: KvCache
    # All but the last message, which speculation and barge-in rewrite. It tells whose slot this is.
    history: tuple[Message, ...] = ()
    holder: asyncio.Task[object] | None = None
    gives_way: bool = False  # the holder only works ahead, and stops once `wanted` is set
    wanted: bool = False
    last_reply: list[int] = field(default_factory=list)
    released_at: float = field(default_factory=time.monotonic)

    def shared_length(self, tokens: Sequence[int]) -> int:
        held = self.cache.tokens[: len(tokens)]
        return next((at for at, token in enumerate(held) if token != tokens[at]), len(held))

    def is_leaving(self) -> bool:
        return self.holder is not None and (self.gives_way or self.holder.cancelling() > 0)


class SlotPool:
    def __init__(self, new_cache: Callable[[], KvCache], size: int, scheduler: Scheduler) -> None:
        self._new_cache = new_cache
        self._size = size
        self._scheduler = scheduler
        self._slots: list[Slot] = []
        self._released = asyncio.Event()
        # Caches are rewound only under this lock, so one that is being copied can only grow.
        self._rewinding = asyncio.Lock()
        self._side_work = asyncio.Lock()
        self._side_slot: Slot | None = None

    @contextlib.asynccontextmanager
    async def lease(
        self, messages: Sequence[Message], tokens: Sequence[int], gives_way: bool = False
    ) -> AsyncIterator[Slot]:
        """A slot that holds the longest start of `tokens` that any slot does, and nothing after it."""
        is_side_work = job.current_job().urgency() is Urgency.BACKGROUND
        async with self._turn_at_side_work() if is_side_work else contextlib.nullcontext():
            slot = self._side_slot if is_side_work else None
            if slot is None or slot.holder:
                slot = self._spare() if is_side_work else None
            slot = slot or await self._find(tuple(messages), tokens)
            if is_side_work or slot is self._side_slot:
                self._side_slot = slot if is_side_work else None
            async with self._holding(slot, messages, tokens, gives_way):
                yield slot

    @contextlib.asynccontextmanager
    async def _turn_at_side_work(self) -> AsyncIterator[None]:
        """It all shares one slot, so that it neither keeps a turn waiting nor spoils the calls' caches."""
        turn = asyncio.ensure_future(self._side_work.acquire())
        try:
            while not (await asyncio.wait([turn], timeout=1))[0]:
                job.still_working()
            yield
        finally:
            if not turn.cancel():
                self._side_work.release()

    @contextlib.asynccontextmanager
    async def _holding(
        self, slot: Slot, messages: Sequence[Message], tokens: Sequence[int], gives_way: bool
    ) -> AsyncIterator[None]:
        slot.holder, slot.gives_way, slot.wanted = asyncio.current_task(), gives_way, False
        slot.history = tuple(messages[:-1])
        try:
            async with self._rewinding:
                await self._reconcile(slot, tokens)
            yield
        finally:
            slot.holder, slot.released_at = None, time.monotonic()
            self._released.set()
            self._released = asyncio.Event()

    async def rewind(self, slot: Slot, length: int) -> None:
        if len(slot.cache.tokens) > length:
            async with self._rewinding:
                del slot.cache.tokens[length:]

    async def _find(self, messages: tuple[Message, ...], tokens: Sequence[int]) -> Slot:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(HANDOVER_S):
                while (own := self._own(messages, tokens)) and own.is_leaving():
                    own.wanted = True
                    await self._released.wait()
        while True:
            own = self._own(messages, tokens)
            if slot := own if own and own.holder is None else self._spare():
                return slot
            await self._released.wait()

    def _own(self, messages: tuple[Message, ...], tokens: Sequence[int]) -> Slot | None:
        """The best of the slots whose conversation `messages` carries on."""
        slots = [slot for slot in self._slots if messages[: len(slot.history)] == slot.history]
        return max(slots, key=lambda slot: (slot.shared_length(tokens), slot.holder is None), default=None)

    def _spare(self) -> Slot | None:
        idle = (slot for slot in self._slots if slot.holder is None)
        oldest = min(idle, key=lambda slot: slot.released_at, default=None)
        abandoned = oldest is not None and time.monotonic() - oldest.released_at > ABANDONED_AFTER_S
        if abandoned or len(self._slots) == self._size:
            return oldest
        self._slots.append(Slot(self._new_cache()))
        return self._slots[-1]

    async def _reconcile(self, slot: Slot, tokens: Sequence[int]) -> None:
        del slot.cache.tokens[slot.shared_length(tokens) :]
        donor = max(self._slots, key=lambda other: other.shared_length(tokens))
        if (length := donor.shared_length(tokens)) > len(slot.cache.tokens):
            await self._scheduler.run(partial(slot.cache.copy_from, donor.cache, length))
