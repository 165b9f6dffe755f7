"""Starts a Ray on this machine that listens on loopback and calls nobody.

Ray has no setting for two parts of that, so this file, and no other, replaces two of its private functions.
pyproject.toml caps Ray at the tested version, and start-up stops if either has gone all the same.
"""

import ipaddress
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

from antiphon.engines.runtime.scheduler import cpu_quota
from antiphon.errors import AntiphonError, ConfigError

# Ray reads these as it is imported, and its processes inherit them.
PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Whatever its name, on every system. Otherwise Ray finds its address by the route to a public DNS
    # server, and opens its ports on that network.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
OBJECT_STORE_BYTES = 200 * 2**20  # only audio passes through it; the default is 30 % of memory


@contextmanager
def local_ray() -> Iterator[None]:
    """To be entered before anything imports Ray."""
    os.environ.update(PRIVATE)
    os.environ.setdefault("PYTHONWARNINGS", "ignore::DeprecationWarning")  # Ray warns of its own code
    import ray

    # With the dashboard and usage statistics both off, Ray still starts the dashboard's process, which then
    # only asks the metadata addresses of three clouds where it is.
    _replace("ray._private.node:Node", "start_api_server", lambda _: lambda *args, **options: None)
    try:
        ray.init(
            "local",
            num_cpus=cpu_quota(),
            include_dashboard=False,
            object_store_memory=OBJECT_STORE_BYTES,
            log_to_driver=False,
            logging_level=logging.WARNING,
        )
    except Exception as error:  # Ray raises a bare one
        reason = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise AntiphonError(f"Ray did not start ({reason}); on a busy machine, try again") from None
    try:
        yield
    finally:
        ray.shutdown()


def keep_replica_private() -> None:
    """Each replica opens a gRPC port on every address, even in a Ray that is on loopback. Call this first."""
    import ray

    host = ipaddress.ip_address(ray.util.get_node_ip_address())  # type: ignore[no-untyped-call]
    if host.is_loopback:
        private = f"[{host}]" if host.version == 6 else str(host)
        _replace(
            "ray.serve._private.replica",
            "add_port_to_grpc_server",
            lambda add_port: lambda server, at: add_port(server, at.replace("[::]", private)),
        )


def _replace(owner: str, name: str, wrap: Callable[[Any], Any]) -> None:
    """Puts `wrap(function)` in the place of one of Ray's functions."""
    try:
        home = resolve_name(owner)
        setattr(home, name, wrap(getattr(home, name)))
    except (ImportError, AttributeError):
        raise ConfigError(
            f"this Ray has no {owner}.{name}, without which it cannot be kept to loopback; "
            "in the clone, run `pip install -c constraints.txt '.[cluster]'`"
        ) from None
