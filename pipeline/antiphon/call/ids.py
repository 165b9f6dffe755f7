"""Ids in the style of the Realtime protocol."""

import secrets


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(8)}"
