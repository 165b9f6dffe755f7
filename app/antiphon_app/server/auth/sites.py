"""Keeps other sites' pages out. A browser lets any page open a WebSocket to any server, even on loopback.

Origin names the page. Host catches the page that has pointed its own name at this server (DNS rebinding).
"""

import ipaddress
import re
from collections.abc import Iterable

from starlette.requests import HTTPConnection

from antiphon.settings import ServerSettings
from antiphon_app.server.refusals import Refusal

PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".home.arpa")  # nobody can register these
LONGEST_QUOTE = 300


def foreign_site(connection: HTTPConnection, settings: ServerSettings) -> Refusal | None:
    origin, host = connection.headers.get("origin"), connection.headers.get("host", "").lower()
    # A browser leaves Origin out of nothing but a plain read.
    if origin is None and connection.scope.get("method") not in ("GET", "HEAD"):
        return None
    if not _is_our_name(name := _without_port(host), settings):
        fix = "If that is a name of this server, add it to server.allowed_hosts."
        return Refusal("host_not_allowed", f"The host {name[:LONGEST_QUOTE]} is not allowed. {fix}")
    if origin is None or _is_our_page(origin.lower(), host) or _is_listed(origin, settings.allowed_origins):
        return None
    fix = "If the page is yours, add that to server.allowed_origins."
    return Refusal("origin_not_allowed", f"Pages from {origin[:LONGEST_QUOTE]} are not allowed. {fix}")


def _is_our_name(name: str, settings: ServerSettings) -> bool:
    if settings.api_key and not settings.allowed_hosts:
        return True  # a page that got here by rebinding has no key
    is_private = "." not in name or name.endswith(PRIVATE_SUFFIXES) or _is_address(name)
    return is_private or _is_listed(name, (settings.host.lower(), *settings.allowed_hosts))


def _is_our_page(origin: str, host: str) -> bool:
    scheme, _, address = origin.partition("://")
    # Some proxies leave the port out of Host.
    return scheme in ("http", "https") and host in (address, _without_port(address))


def _is_listed(text: str, patterns: Iterable[str]) -> bool:
    return any(re.fullmatch(re.escape(p).replace(r"\*", ".*"), text, re.IGNORECASE) for p in patterns)


def _without_port(address: str) -> str:
    return re.sub(r":\d*$", "", address)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return False
    return True
