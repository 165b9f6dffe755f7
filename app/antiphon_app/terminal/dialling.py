"""Opens the WebSocket, and explains in one line why a server would not take the call."""

import ssl

from pydantic import SecretStr
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.http11 import Response
from yarl import URL

from antiphon.engines.remote.http import proxy_for
from antiphon_app.server.limits import LONGEST_MESSAGE
from antiphon_app.terminal.errors import CallError

ROUTE = "/v1/realtime"
PATIENCE_S = 10
_SCHEMES = {"ws": "ws", "http": "ws", "wss": "wss", "https": "wss"}


def call_url(text: str) -> URL:
    """Also takes the address that `antiphon serve` prints, or a bare host and port."""
    try:
        url = URL(text if "://" in text else f"ws://{text}")
        if url.host and url.port:
            url = url.with_scheme(_SCHEMES[url.scheme]).with_fragment(None)
            return url.with_path(ROUTE, keep_query=True) if url.path.rstrip("/") in ("", "/v1") else url
    except (ValueError, KeyError):
        pass
    raise CallError(f"--url should be an address such as ws://127.0.0.1:8765{ROUTE}")


def without_secrets(url: URL) -> str:
    return str(url.with_user(None).with_query(None))


async def dial(url: URL, api_key: SecretStr | None) -> ClientConnection:
    key = api_key.get_secret_value().strip() if api_key else ""
    if not (key.isascii() and key.isprintable()):
        raise CallError("server.api_key holds characters that a header cannot carry; check it")
    try:
        return await connect(
            str(url.with_user(None) if key else url),
            additional_headers={"Authorization": f"Bearer {key}"} if key else None,
            proxy=proxy_for(url.with_scheme("https" if url.scheme == "wss" else "http")),
            compression=None,
            max_size=LONGEST_MESSAGE,
            open_timeout=PATIENCE_S,
            ping_interval=PATIENCE_S / 2,
            ping_timeout=PATIENCE_S,
            close_timeout=0.5,
        )
    except InvalidStatus as error:
        problem = _refusal(error.response, bool(key))
    except ssl.SSLCertVerificationError:
        problem = "has a certificate that is not trusted; name its authority's file in SSL_CERT_FILE"
    except (ssl.SSLError, WebSocketException):
        problem = "did not answer as a WebSocket server; check the port, and ws:// against wss://, in --url"
    except OSError:
        problem = "cannot be reached; start `antiphon serve` there, or correct --url"
    raise CallError(f"{without_secrets(url)} {problem}")


def _refusal(response: Response, sent_key: bool) -> str:
    if b"client_secret_expired" in response.body:
        return "says that the client secret has expired; get a new one"
    if response.status_code == 401:
        return f"{'refused the key' if sent_key else 'needs a key'}; set server.api_key to the server's"
    if b"server_starting" in response.body:
        return "is still loading its models; try again in a moment"
    if b"server_busy" in response.body:
        return "is busy with all the calls it can take; try again soon, or raise its server.max_calls"
    if response.status_code == 503:
        return "is not taking calls just now; try again in a moment"
    return f"answered {response.status_code}; check that --url names an Antiphon server's {ROUTE}"
