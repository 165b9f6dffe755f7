"""One stretch of a reply's words on its way to the caller. It is one item of the conversation."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from antiphon import events
from antiphon.engines.runtime.job import Urgency
from antiphon.ids import new_id
from antiphon.tasks import Signal


class OutputItem(ABC):
    """Nothing of it leaves until `play`."""

    def __init__(self) -> None:
        self.id = new_id("item")
        self.has_words = False
        self.is_announced = False

    @abstractmethod
    async def run(self, text: AsyncGenerator[str, None]) -> None:
        """Ends only once it has been played, so a failure behind the gate stays there."""

    @abstractmethod
    def play(self) -> None: ...

    @abstractmethod
    def pause(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def writer_urgency(self) -> Urgency: ...

    @property
    @abstractmethod
    def heard(self) -> str: ...


class TextItem(OutputItem):
    """For a client that wants text alone."""

    def __init__(self, emit: Callable[[events.Event], None], is_out_of_band: bool) -> None:
        super().__init__()
        self._is_out_of_band = is_out_of_band
        self._emit = emit
        self._sent = ""
        self._is_playing = False
        self._changed = Signal()

    async def run(self, text: AsyncGenerator[str, None]) -> None:
        try:
            async with aclosing(text):
                async for token in text:
                    await self._its_turn()
                    if token := token if self._sent else token.lstrip():
                        self._sent += token
                        self._emit(events.ReplyText(self.id, token))
        except Exception:
            await self._its_turn()
            raise
        await self._its_turn()

    def play(self) -> None:
        self._is_playing = True
        self._changed.notify()

    def pause(self) -> None:
        self._is_playing = False

    def stop(self) -> None:
        self.pause()

    def writer_urgency(self) -> Urgency:
        if self._is_out_of_band:
            return Urgency.BACKGROUND
        return Urgency.NORMAL if self._sent else Urgency.WAITING

    @property
    def heard(self) -> str:
        return self._sent

    async def _its_turn(self) -> None:
        await self._changed.until(lambda: self._is_playing)
