"""Posts a signed record of each call that ends, without holding any call up."""

import asyncio
import base64
import hmac
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from datetime import UTC, datetime

import aiohttp
import structlog
from yarl import URL

from antiphon.engines.remote.http import proxy_for
from antiphon.settings import Settings
from antiphon.tasks import Tasks
from antiphon_app.api.events import CallEnded, CallStarted, Event
from antiphon_app.calls.call import Call
from antiphon_app.calls.program import Listener

RETRY_AFTER_S = (1, 5, 30, 120)
TIMEOUT_S = 10
LAST_CHANCE_S = 3  # at shutdown
MOST_WAITING = 1000

log = structlog.get_logger()


@asynccontextmanager
async def open_webhook(settings: Settings) -> AsyncIterator[list[Listener]]:
    """Yields its listener, or none if there is no `webhook.url`."""
    if not settings.webhook.url:
        yield []
        return
    url = URL(settings.webhook.url)
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_S), proxy=proxy_for(url)) as http:
        webhook = _Webhook(http, url, settings)
        try:
            yield [webhook.notice]
        finally:
            await webhook.close()


class _Webhook:
    def __init__(self, http: aiohttp.ClientSession, url: URL, settings: Settings) -> None:
        assert settings.webhook.secret
        self._http = http
        self._url = url
        self._key = settings.webhook.secret.get_secret_value().encode()
        self._has_text = settings.traces.text
        self._started: dict[str, str] = {}
        self._waiting: set[str] = set()
        self._tasks = Tasks()

    def notice(self, event: Event, call: Call) -> None:
        if isinstance(event, CallStarted):
            self._started[call.id] = _now()
        elif isinstance(event, CallEnded):
            record = {
                "call_id": call.id,
                "started": self._started.pop(call.id),
                "ended": _now(),
                "reason": event.reason,
                "metadata": call.metadata,
                "conversation": list(map(asdict, event.conversation)) if self._has_text else None,
            }
            if len(self._waiting) >= MOST_WAITING:
                self._give_up(call.id, f"{MOST_WAITING} others are waiting")
                return
            self._waiting.add(call.id)
            self._tasks.spawn(self._deliver(call.id, json.dumps(record, default=str).encode()))

    async def close(self) -> None:
        await self._tasks.join(LAST_CHANCE_S)
        await self._tasks.close()
        for call_id in self._waiting:
            self._give_up(call_id, "the server is stopping")

    async def _deliver(self, call_id: str, body: bytes) -> None:
        for wait_s in (0, *RETRY_AFTER_S):
            await asyncio.sleep(wait_s)
            if not (problem := await self._post(call_id, body)):
                break
            log.info("webhook.url did not take a call's record", call=call_id, reason=problem)
        else:
            self._give_up(call_id, problem)
        self._waiting.remove(call_id)

    async def _post(self, call_id: str, body: bytes) -> str:
        """What went wrong, if anything. The headers are those of the Standard Webhooks specification."""
        sent_at = str(int(time.time()))
        signature = base64.b64encode(
            hmac.digest(self._key, f"{call_id}.{sent_at}.".encode() + body, "sha256")
        )
        headers = {
            "Content-Type": "application/json",
            "webhook-id": call_id,
            "webhook-timestamp": sent_at,
            "webhook-signature": f"v1,{signature.decode()}",
        }
        try:
            async with self._http.post(
                self._url, data=body, headers=headers, allow_redirects=False
            ) as answer:
                return "" if answer.status < 300 else f"it answered {answer.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            return f"it could not be reached ({type(error).__name__})"

    def _give_up(self, call_id: str, reason: str) -> None:
        log.error("a call's record never reached webhook.url; check that server", call=call_id, reason=reason)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
