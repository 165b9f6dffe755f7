"""What the client was sent to play, laid out on the microphone's timeline."""

from collections import deque

from antiphon.audio.pcm import Samples, silence


class EchoReference:
    def __init__(self) -> None:
        self._pieces: deque[tuple[int, Samples]] = deque()

    def __bool__(self) -> bool:
        return bool(self._pieces)

    @property
    def end(self) -> int:
        return self._pieces[-1][0] + len(self._pieces[-1][1]) if self._pieces else 0

    def add(self, samples: Samples, at: int) -> None:
        self.drop_from(at)
        self._pieces.append((at, samples))

    def drop_from(self, at: int) -> None:
        while self._pieces and self._pieces[-1][0] >= at:
            self._pieces.pop()
        if self._pieces:
            start, samples = self._pieces[-1]
            self._pieces[-1] = start, samples[: at - start]

    def forget_before(self, at: int) -> None:
        while self._pieces and self._pieces[0][0] + len(self._pieces[0][1]) <= at:
            self._pieces.popleft()

    def read(self, at: int, count: int) -> Samples:
        out = silence(count)
        for start, samples in reversed(self._pieces):  # most reads are of the newest
            if start + len(samples) <= at:
                break
            if start < at + count:
                part = samples[max(0, at - start) : at + count - start]
                out[max(0, start - at) :][: len(part)] = part
        return out
