"""One route of an engine's server: warm connections, prompt aborts, and failures that name their fix."""

import asyncio
import base64
import ipaddress
import json
import re
import time
import urllib.request
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import partial
from types import SimpleNamespace

import aiohttp
from yarl import URL

from antiphon.engines.runtime.job import current_job, note
from antiphon.errors import EngineError
from antiphon.settings import EngineSettings

KEEP_ALIVE_S = 120  # longer than the gap between turns, shorter than a NAT's memory
QUOTE_LIMIT = 240
LONGEST_BODY = 2**21  # of an answer that is not a stream
LONGEST_MESSAGE = 2**22  # on a WebSocket: a minute of audio
SHORTEST_ECHO = 12  # characters of the conversation that an error is taken to be quoting


class RefusalError(EngineError):
    """The server answered with an error of its own, kept whole in `body` for the adapter to interpret."""

    def __init__(self, message: str, body: str, status: int | None = None) -> None:
        super().__init__(message)
        self.body = body
        self.may_pass = status is None or status >= 500 or status in (408, 409, 429)
        self.blames_request = status in (400, 413, 422)


class Route:
    """`stage` is the settings section (asr, llm or tts) that error messages point to."""

    def __init__(
        self,
        stage: str,
        settings: EngineSettings,
        path: str,
        query: Mapping[str, str | list[str]] | None = None,
        key_header: tuple[str, str] = ("Authorization", "Bearer "),  # its name, and what comes before the key
        headers: Mapping[str, str] | None = None,
    ) -> None:
        base = URL(settings.address)
        key = settings.api_key.get_secret_value().strip() if settings.api_key else ""
        login = base64.b64encode(f"{base.user}:{base.password or ''}".encode()).decode() if base.user else ""
        self.stage = stage
        self._timeout_s = settings.timeout_s
        self._has_usual_address = bool(settings.provider.default_url)
        self._url = _joined(base.with_user(None), path).with_query(query or {}).update_query(base.query)
        self._secrets = [secret for secret in (key, login, base.password) if secret]
        self._headers = {"Accept-Encoding": "identity", **(headers or {})}  # a compressor would hold it back
        if login:
            self._headers["Authorization"] = f"Basic {login}"
        if key:
            self._headers[key_header[0]] = key_header[1] + key
        self._session: aiohttp.ClientSession | None = None

    def post(
        self, body: bytes, content_type: str, private: Iterable[str]
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """A successful response. Leaving before its end hangs up, which is how servers learn to stop.

        `private` is the conversation's text in `body`, which no error may quote.
        """
        return self._request("POST", body, {"Content-Type": content_type}, private)

    async def get(self) -> str:
        async with self._request("GET", None, {}, private=()) as response:
            return await read_body(response)

    async def open_socket(self) -> aiohttp.ClientWebSocketResponse:
        try:
            async with asyncio.timeout(self._timeout_s):
                return await self._ready().ws_connect(
                    self._url, headers=self._headers, max_msg_size=LONGEST_MESSAGE
                )
        except aiohttp.WSServerHandshakeError as error:
            status = error.status if error.status >= 300 else 404  # a plain page, where a socket should be
            refusal = self.refusal("", (), f"answered {error.status} to a WebSocket", status)
            refusal.retry_after_s = _seconds_in(error.headers.get("Retry-After", "") if error.headers else "")
            raise refusal from None
        except (TimeoutError, aiohttp.ClientError) as error:
            raise self.failure(self._diagnose(error)) from None

    @asynccontextmanager
    async def _request(
        self, method: str, body: bytes | None, headers: dict[str, str], private: Iterable[str]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            # On exit aiohttp pools a connection whose response has wholly arrived, and closes any other.
            async with await self._send(method, body, headers) as response:
                if response.status >= 300:
                    answer = await read_body(response)
                    refusal = self.refusal(answer, private, f"answered {response.status}", response.status)
                    refusal.retry_after_s = _seconds_in(response.headers.get("Retry-After", ""))
                    raise refusal
                yield response
        except (TimeoutError, aiohttp.ClientError) as error:
            # aiohttp's errors carry the request's headers and the proxy's credentials.
            raise self.failure(self._diagnose(error)) from None

    def failure(self, problem: str) -> EngineError:
        return EngineError(f"{self.stage}: {self._url.with_query(None)} {problem}")

    def refusal(
        self, body: str, private: Iterable[str], what: str = "reported an error", status: int | None = None
    ) -> RefusalError:
        """`what` the server did, with its own reason from `body`, less anything secret or `private`."""
        reason, private = _reason_in(body)[: 2**16], list(private)
        for secret in sorted([*self._secrets, *private], key=len, reverse=True):
            if secret in self._secrets or len(secret) > 3:  # anything shorter would match by chance
                reason = reason.replace(secret, "***")
        reason = _without_echoes(" ".join(reason.split())[:QUOTE_LIMIT], " ".join(private))
        quote = f" ({reason})" if reason else ""
        return RefusalError(str(self.failure(f"{what}{quote}; {self._fix_for(status)}")), body, status)

    async def aclose(self) -> None:
        if self._session:
            session, self._session = self._session, None
            await session.close()

    def _ready(self) -> aiohttp.ClientSession:
        if not "".join(self._headers.values()).isprintable():
            raise self.failure(f"cannot be sent a key with control characters; check {self.stage}.api_key")
        self._session = self._session or self._open_session()
        return self._session

    async def _send(self, method: str, body: bytes | None, headers: dict[str, str]) -> aiohttp.ClientResponse:
        session = self._ready()
        headers = self._headers | headers
        if request_id := current_job().request_id:
            headers["X-Request-Id"] = request_id
        connection = {"reused": False}
        send = partial(session.request, method, self._url, headers=headers, trace_request_ctx=connection)
        try:
            return await send(data=body)
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError):
            if not connection["reused"]:
                raise
        note(retries=1)  # the server dropped an idle connection just as we took it from the pool
        return await send(data=body)

    def _open_session(self) -> aiohttp.ClientSession:
        tracing = aiohttp.TraceConfig()
        tracing.on_connection_reuseconn.append(_mark_reused)
        tracing.on_connection_create_start.append(_start_connecting)
        tracing.on_connection_create_end.append(_note_connected)
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_S),
            timeout=aiohttp.ClientTimeout(connect=self._timeout_s, sock_read=self._timeout_s),
            cookie_jar=aiohttp.DummyCookieJar(),  # calls share this session
            proxy=proxy_for(self._url),
            trace_configs=[tracing],
        )

    def _diagnose(self, error: Exception) -> str:
        stage = self.stage
        match error:
            case aiohttp.ConnectionTimeoutError():
                return f"accepted no connection in {self._timeout_s:g} s; check {stage}.base_url"
            case TimeoutError():
                return f"was silent for {self._timeout_s:g} s; check its load, or raise {stage}.timeout_s"
            case aiohttp.ClientProxyConnectionError() | aiohttp.ClientHttpProxyError() | aiohttp.InvalidURL():
                return "cannot be reached through the proxy; check HTTP_PROXY, HTTPS_PROXY and NO_PROXY"
            case aiohttp.ClientConnectorCertificateError():
                return "has a certificate that is not trusted; name its authority's file in SSL_CERT_FILE"
            case aiohttp.ClientSSLError():
                return f"failed the TLS handshake; check whether {stage}.base_url should start with http://"
            case aiohttp.ClientConnectorDNSError():
                return f"has a host name that does not resolve; check {stage}.base_url"
            case aiohttp.ClientConnectorError():
                return f"cannot be reached; start the server, or correct {stage}.base_url"
            case aiohttp.ClientResponseError():
                return f"did not answer in usable HTTP; check the scheme and port in {stage}.base_url"
        return "hung up before its answer was complete; see the server's log"

    def _fix_for(self, status: int | None) -> str:
        stage = self.stage
        if status in (401, 403):
            return f"set {stage}.api_key to a key that it accepts"
        if status in (404, 405):
            address = "is right" if self._has_usual_address else "ends in /v1"
            return f"check that {stage}.base_url {address} and that {stage}.model is a model that it serves"
        if status == 429:
            return "wait, or raise the account's limits"
        if status and status < 500:
            return f"check {stage}.model and the other {stage} settings"
        return "see the server's log"


def _joined(base: URL, path: str) -> URL:
    """`base` may already end in the start of `path`, with any version number."""
    parts = re.sub(r"^v\d/", r"v[0-9]/", re.escape(path)).split("/")
    ends = "|".join("/".join(parts[:count]) for count in range(len(parts), 0, -1))
    return base.with_path(f"{re.sub(f'/({ends})$', '', base.path.rstrip('/'))}/{path}")


async def read_body(response: aiohttp.ClientResponse) -> str:
    """The answer's text, or its start if it goes on and on."""
    body = bytearray()
    async for piece in response.content.iter_any():
        body += piece
        if len(body) > LONGEST_BODY:
            break
    return body.decode(errors="replace")


def _without_echoes(reason: str, private: str) -> str:
    """`reason`, less every stretch that also occurs in `private`, as it is or escaped."""
    haystack = " ".join(private.split()).casefold()
    haystack += json.dumps(haystack) if "\\" in reason else ""
    pieces = [(at, SHORTEST_ECHO if reason[at].isascii() else 3) for at in range(len(reason))]
    pieces = [(at, length) for at, length in pieces if at + length <= len(reason)]
    pieces += [(quote.start(2), len(quote[2])) for quote in re.finditer(r"""(['"`])(.{3,}?)\1""", reason)]
    hidden = {
        at + step
        for at, length in pieces
        if reason[at : at + length].casefold() in haystack
        for step in range(length)
    }
    return re.sub("\0+", "***", "".join("\0" if at in hidden else mark for at, mark in enumerate(reason)))


def proxy_for(url: URL) -> str | None:
    """The environment's proxy, which could only get a server on this machine wrong."""
    host = url.host or ""
    try:
        address = ipaddress.ip_address(host)
        is_local = address.is_loopback or address.is_unspecified
    except ValueError:
        is_local = host.rstrip(".").rpartition(".")[2] == "localhost"
    proxy = None if is_local else urllib.request.getproxies().get(url.scheme)
    if not proxy or urllib.request.proxy_bypass(f"{host}:{url.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _mark_reused(_session: object, context: SimpleNamespace, _details: object) -> None:
    if context.trace_request_ctx:
        context.trace_request_ctx["reused"] = True


async def _start_connecting(_session: object, context: SimpleNamespace, _details: object) -> None:
    context.connecting_since = time.monotonic()


async def _note_connected(_session: object, context: SimpleNamespace, _details: object) -> None:
    note(connect_ms=round((time.monotonic() - context.connecting_since) * 1000, 1))


def _seconds_in(retry_after: str) -> float:
    """The header holds seconds or a date."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def _reason_in(body: str) -> str:
    """The sentence meant for people, wherever this kind of server puts it."""
    try:
        found = json.loads(body[: 2**18])
    except (ValueError, RecursionError):
        found = "" if body.lstrip().startswith("<") else body
    while isinstance(found, dict | list) and found:
        if isinstance(found, list):
            found = found[0]
        else:
            found = next((found[key] for key in ("error", "message", "detail", "msg") if found.get(key)), "")
    # Validation errors go on to repeat the request.
    return found.partition("'input':")[0] if isinstance(found, str) else ""
