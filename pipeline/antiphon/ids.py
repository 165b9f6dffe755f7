"""Ids in the style of the Realtime protocol."""

import secrets


def request_id(call_id: str, turn: int) -> str:
    return f"{call_id}-{turn}"


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(8)}"
