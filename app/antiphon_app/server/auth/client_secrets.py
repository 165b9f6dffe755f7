"""Short-lived tokens that open a call and nothing else.

A token holds its own terms, encrypted under the server's key. So nothing is stored, any gateway with that key
honours it, and its bearer can neither read nor change them.
"""

import base64
import hashlib
import os
import zlib
from typing import Any

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import SecretStr

PREFIX = "ek_"  # OpenAI's browser libraries refuse a key without it
LONGEST_SECRET = 8000  # it travels in one header, of which servers and proxies take 8 KiB
NONCE_SIZE, TAG_SIZE = 12, 16
BLOCK_SIZE = 96  # blurs the length, and leaves base64 no "=", which a subprotocol's name cannot hold


class Grant(msgspec.Struct, frozen=True):
    expires_at: int  # after which it opens no more calls
    session: dict[str, Any]  # the protocol's `session` object
    max_call_s: float | None = None
    metadata: dict[str, Any] = msgspec.field(default_factory=dict)  # for the program


class Sealer:
    def __init__(self, api_key: SecretStr | None) -> None:
        # Tokens are public, so each guess at the key behind one is made slow.
        key = (
            hashlib.scrypt(api_key.get_secret_value().encode(), salt=b"antiphon", n=2**14, r=8, p=1, dklen=32)
            if api_key
            else os.urandom(32)
        )
        self._cipher = AESGCM(key)

    def seal(self, grant: Grant, purpose: str = "") -> str:
        """One that is sealed for a `purpose` opens for no other."""
        packed = zlib.compress(msgspec.json.encode(grant), 9)
        packed += bytes(-(NONCE_SIZE + len(packed) + TAG_SIZE) % BLOCK_SIZE)
        nonce = os.urandom(NONCE_SIZE)
        return (
            PREFIX
            + base64.urlsafe_b64encode(nonce + self._cipher.encrypt(nonce, packed, purpose.encode())).decode()
        )

    def open(self, token: str, purpose: str = "") -> Grant | None:
        """None for anything that was not sealed with this key."""
        if not token.startswith(PREFIX):
            return None
        try:
            sealed = base64.b64decode(token.removeprefix(PREFIX), b"-_", validate=True)
            packed = self._cipher.decrypt(sealed[:NONCE_SIZE], sealed[NONCE_SIZE:], purpose.encode())
        except (ValueError, InvalidTag):
            return None
        return msgspec.json.decode(zlib.decompressobj().decompress(packed), type=Grant)
