"""The ways to call besides the WebSocket: WebRTC, carriers' media streams and SIP."""

import base64
from typing import Annotated, Self

from pydantic import Field, IPvAnyAddress, IPvAnyNetwork, SecretStr, field_validator, model_validator

from antiphon.settings.section import HttpAddress, Section

Port = Annotated[int, Field(ge=1, le=65535)]


class WebRtcSettings(Section):
    addresses: tuple[IPvAnyAddress, ...] = ()  # to take media on; unset: as server.host
    public_ip: IPvAnyAddress | None = None
    stun: Annotated[str, Field(pattern=r"^stun:\S+$")] | None = None
    turn: Annotated[str, Field(pattern=r"^turns?:\S+$")] | None = None
    turn_username: str | None = None
    turn_password: SecretStr | None = None


class TwilioSettings(Section):
    auth_token: SecretStr | None = None
    api_url: HttpAddress = "https://api.twilio.com"


class TelnyxSettings(Section):
    public_key: str | None = None
    api_key: SecretStr | None = None
    api_url: HttpAddress = "https://api.telnyx.com"

    @field_validator("public_key")
    @classmethod
    def _is_a_key(cls, key: str | None) -> str | None:
        if key and len(base64.b64decode(key)) != 32:
            raise ValueError("should be the account's public key, which is 44 characters of base64")
        return key


class ListenerSettings(Section):
    """A port of its own, for a protocol that carries no key."""

    host: str = "127.0.0.1"
    port: Port | None = None  # unset: off
    allowed: tuple[IPvAnyNetwork, ...] = ()


class SipSettings(ListenerSettings):
    public_ip: IPvAnyAddress | None = None
    rtp_ports: tuple[Port, Port] = (20000, 20999)
    server: Annotated[str, Field(pattern=r"^[\w.-]+(:\d{1,5})?$")] | None = None  # a PBX or trunk
    username: Annotated[str, Field(pattern=r"^[\w.+~-]+$")] | None = None
    password: SecretStr | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.password and not (self.server and self.username):
            raise ValueError("password needs sip.server and sip.username, to register with")
        if self.server and not self.port:
            raise ValueError("port is needed with a server: 5060, say")
        if self.rtp_ports[1] - self.rtp_ports[0] < 2:
            raise ValueError(
                "rtp_ports should be the first and last of a range, with two ports for each call"
            )
        return self
