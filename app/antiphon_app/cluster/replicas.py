"""What runs in a replica: one engine, behind the server's own check of the key."""

import asyncio
from contextlib import AsyncExitStack

from ray import serve
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from antiphon.audio.pcm import Samples
from antiphon.engines.loader import load_asr, load_tts, open_resources, trouble_in
from antiphon.engines.protocols import Transcript
from antiphon.engines.runtime.job import Job, Urgency, current_job, working_on
from antiphon.engines.runtime.opening import Resources
from antiphon.errors import EngineError
from antiphon.settings import Settings
from antiphon_app.cluster.local_ray import keep_replica_private
from antiphon_app.cluster.scale import MOST_IN_A_REPLICA
from antiphon_app.logs import configure_logs
from antiphon_app.server.auth.access import Access, Needs
from antiphon_app.server.refusals import error_response
from antiphon_app.server.speech.openai_route import OpenAiSpeech
from antiphon_app.server.speech.service import SpeechService
from antiphon_app.server.transcription_route import OpenAiTranscription


class _Replica:
    async def __init__(self, settings: Settings, cores: int) -> None:  # type: ignore[misc]  # Ray awaits it
        keep_replica_private()
        configure_logs(settings.log)
        self._settings = settings
        self._access = Access(settings.server)
        self._stack = AsyncExitStack()
        self._resources = await self._stack.enter_async_context(open_resources(settings, cores))
        self._route = await self._load(self._resources)

    async def __call__(self, request: Request) -> Response:
        if refusal := self._access.refusal(request, Needs.KEY):
            return refusal.response()
        if request.method != "POST":
            return error_response(405, "method_not_allowed", "This route takes POST.")
        return _LeftTo(self._route)

    async def check_health(self) -> None:
        """Ray replaces a replica for which this raises."""
        if reason := trouble_in(self._resources.scheduler, self._settings):
            raise EngineError(reason)

    async def _load(self, resources: Resources) -> ASGIApp:
        raise NotImplementedError


class TtsReplica(_Replica):
    async def _load(self, resources: Resources) -> ASGIApp:
        service = SpeechService(await load_tts(self._settings, resources), self._settings, Urgency.UNDERRUN)
        return OpenAiSpeech(lambda: service)


class AsrReplica(_Replica):
    async def _load(self, resources: Resources) -> ASGIApp:
        self._asr = await load_asr(self._settings, resources)
        size = self._asr.capabilities.batch_size
        self._batch.set_max_batch_size(min(size, MOST_IN_A_REPLICA))  # type: ignore[attr-defined]
        # A batch's requests end together and cannot be cancelled, so only an engine that gains gets one.
        return OpenAiTranscription(self._in_batch if size > 1 else self._asr.transcribe, self._settings.asr)

    async def _in_batch(self, audio: Samples) -> Transcript:
        heard = await self._batch((audio, current_job()))
        if isinstance(heard, BaseException):
            raise heard
        return heard

    @serve.batch(batch_wait_timeout_s=0)  # it takes what came while the last batch ran, and waits for no more
    async def _batch(self, requests: list[tuple[Samples, Job]]) -> list[Transcript | BaseException]:
        return await asyncio.gather(*(self._alone(*request) for request in requests), return_exceptions=True)

    async def _alone(self, audio: Samples, job: Job) -> Transcript:
        with working_on(job):
            return await self._asr.transcribe(audio)


class _LeftTo(Response):
    """Ray runs a Response as an ASGI app, which lets a route read its own request and stream its answer."""

    def __init__(self, app: ASGIApp) -> None:
        super().__init__()
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)
