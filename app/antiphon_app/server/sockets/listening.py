"""Opens the server's port, unless that would leave it open to anyone."""

import ipaddress
import secrets
import socket
import sys
from contextlib import suppress

from antiphon.errors import ConfigError
from antiphon.settings import ServerSettings

BACKLOG = 2048
MOST_DESCRIPTORS = 65_536
SPARE_PORTS = range(20_000, 32_768)  # above Ray's workers', and below those that systems hand out
SPARE_PORT_TRIES = 20


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refuse_to_stand_open(settings: ServerSettings) -> None:
    if not (is_loopback(settings.host) or settings.api_key or settings.allow_no_key):
        raise ConfigError(
            f"on {settings.host or 'every address'}, anyone on the network could call and read the traces; "
            "set server.api_key, or pass --allow-no-key (server.allow_no_key)"
        )


def listen(settings: ServerSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=BACKLOG)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise ConfigError(
            f"cannot listen on {settings.host}:{settings.port} ({reason}); choose another --host or --port"
        ) from None
    # Connections inherit this. Without it a 20 ms packet can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def spare_port(settings: ServerSettings) -> int:
    """A free port to open later. One from port 0 could meanwhile be given to any new socket."""
    for _ in range(SPARE_PORT_TRIES):
        port = secrets.choice(SPARE_PORTS)
        with suppress(ConfigError), listen(settings.model_copy(update={"port": port})):
            return port
    raise ConfigError(f"found no free port on {settings.host}; choose another --host, or name a --port")


def address_of(settings: ServerSettings, listener: socket.socket) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    return f"{'https' if settings.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}"


def descriptor_limit() -> int:
    """How many files and sockets this process may have open, once it has asked for all that it can."""
    if sys.platform == "win32":
        return MOST_DESCRIPTORS
    import resource

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, MOST_DESCRIPTORS)
    if 0 <= resource.getrlimit(resource.RLIMIT_NOFILE)[0] < wanted:
        with suppress(ValueError, OSError):  # macOS allows less than it says
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(soft, MOST_DESCRIPTORS) if soft > 0 else MOST_DESCRIPTORS
