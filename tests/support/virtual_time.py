"""An event loop whose clock jumps to the next timer, so that a minute's call takes milliseconds."""

import asyncio
import selectors


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._now = 0.0
        loop = self

        class Jumping(selectors.DefaultSelector):
            def select(self, timeout=None):
                if timeout is None:
                    raise TimeoutError("every task is waiting and no timer is set")
                loop._now += timeout
                return []

        super().__init__(Jumping())

    def time(self):
        return self._now
