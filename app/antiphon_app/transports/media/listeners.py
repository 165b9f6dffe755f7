"""Who may reach a port whose protocol carries no key."""

import ipaddress
from collections.abc import Collection

import structlog

from antiphon.errors import ConfigError
from antiphon.settings.lines import ListenerSettings
from antiphon_app.server.sockets.listening import is_loopback

log = structlog.get_logger()


class Gate:
    def __init__(self, section: str, settings: ListenerSettings, has_server: bool = False) -> None:
        """Raises if the port would be open to anyone."""
        self.known: Collection[str] = ()  # the addresses of a server that the settings name
        self._section = section
        self._settings = settings
        self._is_open = is_loopback(settings.host) and not settings.allowed
        self._has_warned = False
        if not (self._is_open or settings.allowed or has_server):
            raise ConfigError(
                f"on {settings.host}, anyone on the network could call; list who may in {section}.allowed"
            )

    def lets_in(self, host: str) -> bool:
        address = ipaddress.ip_address(host.partition("%")[0])
        if self._is_open or host in self.known or any(address in one for one in self._settings.allowed):
            return True
        if not self._has_warned:
            self._has_warned = True
            log.warning(f"ignoring addresses that are not in {self._section}.allowed", first=host)
        return False

    def cannot_listen(self, error: OSError) -> ConfigError:
        where = f"{self._settings.host}:{self._settings.port}"
        return ConfigError(f"cannot listen on {where} ({error.strerror}); change {self._section}.port")
