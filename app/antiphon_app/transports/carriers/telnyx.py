"""Telnyx's signatures, messages and API."""

import base64
import time
from collections.abc import Mapping
from typing import ClassVar

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from starlette.datastructures import Headers
from yarl import URL

from antiphon.errors import AntiphonError
from antiphon_app.transports.carriers.carrier import Carrier, Form, Json

SIGNED_WITHIN_S = 300


class Telnyx(Carrier):
    name = "telnyx"
    key_setting = "telnyx.public_key"
    stream_attributes: ClassVar[Mapping[str, str]] = {
        "bidirectionalMode": "rtp",
        "bidirectionalCodec": "PCMU",
    }
    sends_keys = True

    @property
    def is_set_up(self) -> bool:
        return bool(self.settings.telnyx.public_key)

    def has_signed(self, url: str, headers: Headers, body: bytes, form: Form) -> bool:
        key = Ed25519PublicKey.from_public_bytes(base64.b64decode(self.settings.telnyx.public_key or ""))
        stamp = headers.get("telnyx-timestamp", "")
        try:
            key.verify(
                base64.b64decode(headers.get("telnyx-signature-ed25519", "")), f"{stamp}|".encode() + body
            )
            return abs(time.time() - int(stamp)) < SIGNED_WITHIN_S
        except (InvalidSignature, ValueError):
            return False

    def encoding_in(self, start: Json) -> str:
        return str(start["start"]["media_format"]["encoding"]).upper()

    def is_stream_of(self, start: Json, call_sid: str) -> bool:
        """Its stream need not name the call as its webhook did, so the address alone is the proof."""
        return True

    def timestamp_of(self, media: Json, length: int) -> int | None:
        return int(media["chunk"]) * length if "chunk" in media else None

    async def transfer(self, start: Json, target: str) -> None:
        await self._act(start, "transfer", to=target.removeprefix("tel:"))

    async def send_keys(self, start: Json, keys: str) -> None:
        await self._act(start, "send_dtmf", digits=keys)

    async def _act(self, start: Json, action: str, **fields: str) -> None:
        settings = self.settings.telnyx
        if not settings.api_key:
            raise AntiphonError("this needs Telnyx's API; set telnyx.api_key")
        url = (
            URL(settings.api_url or "") / "v2/calls" / start["start"]["call_control_id"] / "actions" / action
        )
        await self.post(url, f"Bearer {settings.api_key.get_secret_value().strip()}", json=fields)
