"""What one call may take. Each limit ends or slows only the call that reaches it."""

import math

from antiphon.settings import ServerSettings
from antiphon.transport.protocol import Reason

LONGEST_MESSAGE = 16 * 2**20  # the protocol allows 15 MiB of audio in one event
LONGEST_BURST_S = 360  # of audio: a little more than such an event holds
FASTEST_AUDIO = 8  # times real time, once the burst is spent
AUDIO_BYTES_PER_S = 64_000  # in base64. Other messages are weighed as though they were audio
SHORTEST_PACKET_S = 0.005  # that any message is weighed as
EVENTS_PER_S, EVENT_BURST = 200, 2000
HEAVY_EVENT = 40
MOST_UNREAD = 4 * 2**20  # a minute of speech, on top of what the network holds
LAST_TURN_S = 15  # how long before the server closes that a call is ended at its next silence
LAST_REPLY_S = 5  # how long a turn may outlast the call's length
BETWEEN_TURNS_S = 0.3  # a shorter quiet may be a client that is about to ask for its answer
CHECK_EVERY_S = 0.15

TOO_LARGE = Reason(
    "message_too_large",
    f"A message may be {LONGEST_MESSAGE // 2**20} MiB, so that one was ignored. Send it in smaller pieces.",
)
TOO_FAST = Reason(
    "audio_rate_limit",
    f"After a burst of {LONGEST_BURST_S} s, audio is read at {FASTEST_AUDIO} times real time. None is lost.",
)
TOO_MANY = Reason(
    "event_rate_limit",
    f"After a burst, {EVENTS_PER_S} events are read a second, or {EVENTS_PER_S // HEAVY_EVENT} that ask for "
    "a response or a transcript. None is lost.",
)
UNREAD = Reason(
    "output_limit",
    f"The call was ended with {MOST_UNREAD // 2**20} MiB of events unread. Read them as they come.",
)
IDLE = Reason("idle_limit", "The call was ended because nobody had spoken for as long as server.max_idle_s.")
TOO_LONG = Reason("call_length_limit", "The call was ended because it had lasted as long as max_call_s.")
STOPPING = Reason(
    "server_stopping", "The call was ended because the server is stopping.", is_servers_doing=True
)
LIMITS = tuple(limit.code for limit in (TOO_LARGE, TOO_FAST, TOO_MANY, UNREAD, IDLE, TOO_LONG, STOPPING))


class Deadlines:
    """When a call must end. A turn under way is given time to finish."""

    def __init__(self, settings: ServerSettings, max_call_s: float | None, now: float) -> None:
        self._ends_at = now + min(settings.max_call_s or math.inf, max_call_s or math.inf)
        self._max_idle_s = settings.max_idle_s or math.inf
        self._active_at = self._caller_active_at = now

    def mark_active(self, now: float, for_caller: bool) -> None:
        """What the assistant says unasked does not keep a call from being idle."""
        self._active_at = now
        if for_caller:
            self._caller_active_at = now

    def passed(self, now: float, server_closes_at: float) -> Reason | None:
        is_quiet = now - self._active_at >= BETWEEN_TURNS_S
        if now >= self._ends_at + (0 if is_quiet else LAST_REPLY_S):
            return TOO_LONG
        if now >= server_closes_at - (LAST_TURN_S if is_quiet else 0):
            return STOPPING
        idle_at = self._caller_active_at + self._max_idle_s
        return IDLE if now >= idle_at + (0 if is_quiet else LAST_REPLY_S) else None


class TokenBucket:
    def __init__(self, per_s: float, burst: float, now: float) -> None:
        self._per_s = per_s
        self._burst = burst
        self._full_at = now

    def wait_s(self, now: float, cost: float) -> float:
        """How long to leave the next message unread, after one that cost this much."""
        self._full_at = max(self._full_at, now) + cost / self._per_s
        return max(0, self._full_at - now - self._burst / self._per_s)


class AudioRate:
    def __init__(self, now: float) -> None:
        self._seconds = TokenBucket(FASTEST_AUDIO, LONGEST_BURST_S, now)

    def wait_s(self, now: float, audio_s: float, message_size: int) -> float:
        return self._seconds.wait_s(now, max(audio_s, message_size / AUDIO_BYTES_PER_S, SHORTEST_PACKET_S))


def event_rate(now: float) -> TokenBucket:
    """For events other than audio. One costs 1, or `HEAVY_EVENT` if it sets an engine to work."""
    return TokenBucket(EVENTS_PER_S, EVENT_BURST, now)
