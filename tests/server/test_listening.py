import pytest

from antiphon.errors import ConfigError
from antiphon.settings import ServerSettings
from antiphon_app.server.sockets import listening


def test_a_spare_port_can_be_opened_and_is_then_not_offered_again(monkeypatch):
    port = listening.spare_port(ServerSettings())
    assert port in listening.SPARE_PORTS
    monkeypatch.setattr(listening, "SPARE_PORTS", [port])
    with listening.listen(ServerSettings(port=port)), pytest.raises(ConfigError, match="no free port"):
        listening.spare_port(ServerSettings())
