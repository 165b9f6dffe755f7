"""One turn as the caller lives it: speak, wait, listen, and judge what the loudspeaker did."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from antiphon_app.bench.clips import Clip
from antiphon_app.simulate.loudspeaker import PlayedReply
from antiphon_app.simulate.microphone import FRAME, FRAME_S
from antiphon_app.simulate.realtime_caller import RealtimeCaller

PATIENCE_S = 10.0
LONGEST_LISTEN_S = 20.0
STUTTER_S = 0.1  # a reply that is dry for longer than this, in all, has stuttered
OVER_AFTER_S = 0.4  # of silence, once the server says that its reply is complete
LEAD_IN_S = 0.1  # of a recording, before the speech with which it interrupts
IGNORED_AFTER_S = 1.0  # a reply that ends by itself sooner than this says nothing about barge-in

Outcome = Literal["answered", "cut_in", "unanswered"]


@dataclass(frozen=True)
class MeasuredTurn:
    recording: str
    call_id: str | None
    number: int  # within its call, from 1
    outcome: Outcome
    first_audio_ms: float | None  # only if answered
    underruns: int
    underrun_ms: float
    barge_in: Literal["stopped", "ignored"] | None  # what became of the reply that this turn spoke over
    stop_ms: float | None
    text: str | None
    transcript: str | None
    reply: str
    errors: list[str]


async def take_turn(
    call: RealtimeCaller,
    clip: Clip,
    number: int,
    listen_s: float = LONGEST_LISTEN_S,
    patience_s: float = PATIENCE_S,
) -> MeasuredTurn:
    """Returns once the reply is over or `listen_s` of it has played. Whatever is playing is spoken over."""
    speaker = call.loudspeaker
    is_under_way = call.is_responding or speaker.ends_at > call.now()
    playing = speaker.replies[-1] if speaker.replies and is_under_way else None
    del speaker.replies[:-1]
    earlier = len(speaker.replies)
    call.transcripts.clear()
    call.captions.clear()

    skipped = max(0, int((clip.start_s - LEAD_IN_S) / FRAME_S)) if playing else 0
    call.microphone.hush()
    zero = call.microphone.say(clip.audio[skipped * FRAME :], call.microphone.position) - skipped * FRAME_S
    began, ended = zero + clip.start_s, zero + clip.end_s

    def heard() -> list[float]:
        return [reply.heard_at for reply in speaker.replies[earlier:] if reply.heard_at is not None]

    def answered_at() -> float | None:
        return next((at for at in heard() if ended < at <= min(call.now(), ended + patience_s)), None)

    def is_over() -> bool:
        return not call.is_responding and call.now() > speaker.ends_at + OVER_AFTER_S

    await asyncio.sleep(ended - call.now())
    await call.until(answered_at, ended + patience_s)
    if answer := answered_at():
        await call.until(is_over, answer + listen_s)

    is_cut_in = any(at <= ended for at in heard())
    # A reply that cut in may pause for the caller, which is no underrun.
    gaps = [gap for reply in speaker.replies[earlier:] if (reply.heard_at or 0) > ended for gap in reply.gaps]
    if answer and call.is_responding and (dry_s := call.now() - speaker.ends_at) > STUTTER_S:
        gaps.append(dry_s)
    errors, call.errors = call.errors, []
    return MeasuredTurn(
        clip.name,
        call.id,
        number,
        "cut_in" if is_cut_in else "answered" if answer else "unanswered",
        _ms(answer - ended) if answer and not is_cut_in else None,
        len(gaps),
        _ms(sum(gaps)),
        *_barge_in(playing, began),
        clip.text,
        " ".join(call.transcripts) if call.transcripts else None,
        " ".join(call.captions[reply.id] for reply in speaker.replies[earlier:]),
        errors,
    )


def _barge_in(
    reply: PlayedReply | None, began: float
) -> tuple[Literal["stopped", "ignored"] | None, float | None]:
    """Timed to the reply's last sample, loud or not, so that a pause between its words cannot flatter."""
    if reply is None or reply.ends_at <= began:
        return None, None
    if reply.was_stopped:
        return "stopped", _ms(reply.ends_at - began)
    return "ignored" if reply.ends_at - began > IGNORED_AFTER_S else None, None


def _ms(seconds: float) -> float:
    return round(1000 * seconds, 1)
