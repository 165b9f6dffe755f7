"""Where a voice's time goes, for the trace."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from antiphon.engines.runtime.job import note


class Stopwatch:
    def __init__(self) -> None:
        self.microseconds: Counter[str] = Counter()

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.microseconds[name] += round(1e6 * (time.perf_counter() - start))

    def note(self) -> None:
        note(**{f"{name}_ms": spent / 1000 for name, spent in self.microseconds.items()})
