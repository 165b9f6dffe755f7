"""The routes for probes and for Prometheus."""

import asyncio
import os

from prometheus_client import generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from antiphon_app.exports.prometheus import CONTENT_TYPE, Scrape
from antiphon_app.server.admission import Admission
from antiphon_app.server.sockets.connections import connection_of
from antiphon_app.server.workers.metrics import AllWorkers, have_others_save, save


def operator_routes(admission: Admission) -> list[BaseRoute]:
    async def healthz(_: Request) -> Response:
        trouble = admission.trouble
        return PlainTextResponse(trouble, 503) if trouble else PlainTextResponse("ok")

    async def readyz(_: Request) -> Response:
        """A full server is still ready: taking it out of service would only move the crowd."""
        if unready := admission.unready():
            return PlainTextResponse(unready.reason.removeprefix("server_"), 503)
        return PlainTextResponse("ready")

    async def metrics(request: Request) -> Response:
        scrape, team, connection = _scrape(admission), admission.team, connection_of(request.scope)
        if team is None:
            return Response(await run_in_threadpool(scrape.as_text), media_type=CONTENT_TYPE)
        await run_in_threadpool(save, team, scrape)
        if connection and connection.is_from_a_worker:
            return PlainTextResponse(str(os.getpid()))
        passed = {
            name: request.headers[name] for name in ("authorization", "host") if name in request.headers
        }
        live = await have_others_save(team, passed) | {str(os.getpid())}
        everyone = AllWorkers(team, live, admission.settings.server.max_calls)
        return Response(await run_in_threadpool(generate_latest, everyone), media_type=CONTENT_TYPE)

    return [Route("/healthz", healthz), Route("/readyz", readyz), Route("/metrics", metrics)]


def _scrape(admission: Admission) -> Scrape:
    runtime = admission.runtime
    return Scrape(
        runtime.metrics if runtime else None,
        admission.calls,
        admission.max_calls,
        admission.refusals,
        admission.limits_reached,
        is_draining=admission.is_draining,
        is_healthy=not admission.trouble,
        tasks=len(asyncio.all_tasks()),
        capacity=admission.capacity,
        lost_writes=runtime.traces.lost_writes if runtime else 0,
    )
