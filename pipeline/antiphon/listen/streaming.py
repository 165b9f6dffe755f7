"""Recognition by an ASR that streams. Audio goes as it is spoken, and each flush ends one request."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from antiphon.audio.pcm import LISTEN_RATE, Samples
from antiphon.engines.protocols import Transcript
from antiphon.engines.runtime.audio_feed import AudioFeed
from antiphon.engines.runtime.job import Job, Urgency, note, working_on
from antiphon.listen.recognition import Recognition
from antiphon.scripts import joined
from antiphon.tasks import Tasks

Listen = Callable[[AudioFeed, Callable[[str], None]], Awaitable[Transcript]]

# A pause's own silence follows a flush, and is no reason for a request. More than this is the voice again.
VOICE_IS_BACK = LISTEN_RATE // 4
LONGEST_RESENT = 2 * LISTEN_RATE


@dataclass(eq=False)
class _Request:
    feed: AudioFeed
    job: Job
    interim: str = ""
    began_as: str = ""  # the words of an earlier request for the start of its audio
    result: Transcript | Exception | None = None
    is_provisional: bool = False  # it was ended in mid-speech, so its last word may be cut in two
    task: asyncio.Task[None] = field(init=False)

    @property
    def text(self) -> str:
        return self.result.text if isinstance(self.result, Transcript) else self.interim

    @property
    def is_to_be_resent(self) -> bool:
        """Whether its audio should go again, with what follows."""
        is_doubtful = self.is_provisional or (self.result is not None and not self.text)
        return isinstance(self.result, Exception) or (is_doubtful and self.feed.length <= LONGEST_RESENT)


class LiveRecognitionStream:
    def __init__(self, listen: Listen, tasks: Tasks, call_id: str) -> None:
        self._listen = listen
        self._tasks = tasks
        self._call_id = call_id
        self._one_at_a_time = asyncio.Lock()  # so that the call needs only one connection

    def begin(self) -> Recognition:
        return _LiveRecognition(self)

    def start(self, feed: AudioFeed) -> _Request:
        request = _Request(
            feed, Job(lambda: Urgency.WAITING if feed.has_ended else Urgency.PARTIAL, self._call_id)
        )
        request.task = self._tasks.spawn(self._run(request))
        return request

    async def _run(self, request: _Request) -> None:
        try:
            async with self._one_at_a_time:
                with working_on(request.job):
                    request.result = await self._listen(
                        request.feed, lambda text: setattr(request, "interim", text)
                    )
        except Exception as error:  # the flush that waits for it raises it
            request.result = error


class _LiveRecognition:
    def __init__(self, stream: LiveRecognitionStream) -> None:
        self._stream = stream
        self._requests: list[_Request] = []
        self._unsent = AudioFeed()

    @property
    def text(self) -> str:
        return joined(*(request.text for request in self._requests))

    @property
    def stable(self) -> str:
        return joined(*(one.text for one in self._requests if one.result and not one.is_provisional))

    @property
    def _open(self) -> _Request | None:
        return self._requests[-1] if self._requests and not self._requests[-1].feed.has_ended else None

    def push(self, audio: Samples) -> None:
        (self._open.feed if self._open else self._unsent).push(audio)
        if not self._open and self._unsent.length > (VOICE_IS_BACK if self._requests else 0):
            self._start()

    def settle(self) -> None:
        """Every flush does that."""

    async def flush(self) -> Transcript:
        is_unsure = any(last.is_provisional and last.is_to_be_resent for last in self._requests[-1:])
        if not self._open and (self._unsent.length or is_unsure):
            self._start()
        if self._open:
            if self._open.result:  # it failed while the caller was speaking, and may have recovered since
                self._start()
            self._requests[-1].feed.end()
        if not (requests := list(self._requests)):
            return Transcript("")
        await asyncio.wait([request.task for request in requests])
        note(**requests[-1].job.notes, audio_ms=requests[-1].feed.length * 1000 // LISTEN_RATE)
        results = []
        for request in requests:
            if isinstance(request.result, Exception):
                raise request.result
            results += [request.result] if request.result else []
        worded = [heard for heard in results if heard.text] or [Transcript("")]
        return replace(worded[-1], text=joined(*(heard.text for heard in worded)))

    async def latest_words(self) -> Transcript:
        """Some engines have no words until a flush, so one is forced if need be."""
        if not (request := self._open) or request.interim != request.began_as:
            return Transcript(self.text)
        request.is_provisional = True
        request.feed.end()
        await asyncio.wait([request.task])
        return Transcript(self.text)

    def close(self) -> None:
        if self._open:
            self._open.task.cancel()

    def _start(self) -> None:
        feed, self._unsent, earlier = self._unsent, AudioFeed(), ""
        if self._requests and self._requests[-1].is_to_be_resent:
            last = self._requests.pop()
            rest, feed, earlier = feed.so_far, AudioFeed(last.feed.so_far), last.text
            feed.push(rest)
        self._requests.append(request := self._stream.start(feed))
        request.interim = request.began_as = earlier
