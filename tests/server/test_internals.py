"""Where a library's private parts are used, a version that lacks them stops start-up with the fix."""

import pytest
import uvicorn
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from antiphon.errors import ConfigError
from antiphon_app.cluster.local_ray import keep_replica_private
from antiphon_app.server.sockets.protocols import check_uvicorn


async def test_a_changed_uvicorn_is_refused(monkeypatch):
    config = uvicorn.Config(lambda: None, log_config=None)
    check_uvicorn(config)
    monkeypatch.delattr(WebSocketsSansIOProtocol, "handle_pong")
    with pytest.raises(ConfigError, match=r"lacks handle_pong.*constraints\.txt"):
        check_uvicorn(config)


def test_a_changed_ray_is_refused(monkeypatch):
    monkeypatch.setattr("ray.util.get_node_ip_address", lambda: "127.0.0.1")
    monkeypatch.delattr("ray.serve._private.replica.add_port_to_grpc_server")
    with pytest.raises(ConfigError, match=r"add_port_to_grpc_server.*constraints\.txt"):
        keep_replica_private()
