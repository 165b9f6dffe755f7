"""What one call may take. Each limit ends or slows only the call that reaches it."""

import math

from antiphon.settings import ServerSettings
from antiphon.transport.protocol import Reason

LONGEST_MESSAGE = 16 * 2**20  # the protocol allows 15 MiB of audio in one event
LONGEST_BURST_S = 360  # of audio: a little more than such an event holds
FASTEST_AUDIO = 8  # times real time, once the burst is spent
AUDIO_BYTES_PER_S = 64_000  # in base64. Other messages are weighed as though they were audio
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
UNREAD = Reason(
    "output_limit",
    f"The call was ended with {MOST_UNREAD // 2**20} MiB of events unread. Read them as they come.",
)
IDLE = Reason("idle_limit", "The call was ended because nobody had spoken for as long as server.max_idle_s.")
TOO_LONG = Reason("call_length_limit", "The call was ended because it had lasted as long as max_call_s.")
STOPPING = Reason(
    "server_stopping", "The call was ended because the server is stopping.", is_servers_doing=True
)
LIMITS = tuple(limit.code for limit in (TOO_LARGE, TOO_FAST, UNREAD, IDLE, TOO_LONG, STOPPING))


class Deadlines:
    """When a call must end. A turn under way is given time to finish."""

    def __init__(self, settings: ServerSettings, max_call_s: float | None, now: float) -> None:
        self._ends_at = now + min(settings.max_call_s or math.inf, max_call_s or math.inf)
        self._max_idle_s = settings.max_idle_s or math.inf
        self._active_at = now

    def mark_active(self, now: float) -> None:
        self._active_at = now

    def passed(self, now: float, is_in_turn: bool, server_closes_at: float) -> Reason | None:
        if is_in_turn:
            self._active_at = now
        is_quiet = now - self._active_at >= BETWEEN_TURNS_S
        if now >= self._ends_at + (0 if is_quiet else LAST_REPLY_S):
            return TOO_LONG
        if now >= server_closes_at - (LAST_TURN_S if is_quiet else 0):
            return STOPPING
        return IDLE if now - self._active_at >= self._max_idle_s else None


class AudioRate:
    """A token bucket, in seconds of audio."""

    def __init__(self, now: float) -> None:
        self._full_at = now

    def wait_s(self, now: float, audio_s: float, message_size: int) -> float:
        """How long to leave the next message unread, after this one."""
        cost_s = max(audio_s, message_size / AUDIO_BYTES_PER_S)
        self._full_at = max(self._full_at, now) + cost_s / FASTEST_AUDIO
        return max(0, self._full_at - now - LONGEST_BURST_S / FASTEST_AUDIO)
