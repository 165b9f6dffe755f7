"""A Ray of our own on this machine, which listens on loopback and calls nobody."""

import ipaddress
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from antiphon.engines.runtime.scheduler import cpu_quota
from antiphon.errors import AntiphonError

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

    try:
        # With the dashboard and usage statistics both off, Ray still starts the dashboard's process,
        # which then only asks the metadata addresses of three clouds where it is. No setting stops that.
        with patch("ray._private.node.Node.start_api_server"):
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
    from ray.serve._private import replica

    host = ipaddress.ip_address(ray.util.get_node_ip_address())  # type: ignore[no-untyped-call]
    if host.is_loopback and (add_port := getattr(replica, "add_port_to_grpc_server", None)):
        private = f"[{host}]" if host.version == 6 else str(host)
        vars(replica)["add_port_to_grpc_server"] = lambda server, at: add_port(
            server, at.replace("[::]", private)
        )
