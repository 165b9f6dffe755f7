"""Measures how evenly and how completely a caller's packets arrive."""

LONGEST_DELAY_S = 1.0  # any longer is a microphone that was off, or audio that was sent in one go


class Reception:
    def __init__(self) -> None:
        self._transit_s: float | None = None
        self._variation_s = 0.0
        self._compared = self._expected = self._received = 0
        self._highest: int | None = None

    @property
    def jitter_ms(self) -> float | None:
        """The mean change in delay from one packet to the next, as RTP defines it."""
        return round(1000 * self._variation_s / self._compared, 1) if self._compared else None

    @property
    def loss(self) -> float:
        return round(max(1 - self._received / self._expected, 0), 4) if self._expected else 0.0

    def arrived(self, sent_s: float, now: float) -> None:
        """`sent_s` is the packet's place in the caller's audio."""
        before, self._transit_s = self._transit_s, now - sent_s
        if before is not None and (change_s := abs(self._transit_s - before)) < LONGEST_DELAY_S:
            self._variation_s += change_s
            self._compared += 1

    def count(self, sequence_number: int) -> None:
        ahead = 1 if self._highest is None else (sequence_number - self._highest) % 2**16
        self._received += 1
        if ahead < 2**15:
            self._highest = sequence_number
            self._expected += ahead if ahead < 3000 else 1  # a larger jump is a new stream
