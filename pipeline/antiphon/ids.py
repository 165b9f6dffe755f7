"""Ids in the style of the Realtime protocol."""

import random
import secrets


def request_id(call_id: str, turn: int) -> str:
    return f"{call_id}-{turn}"


def event_id() -> str:
    """Like `new_id`, but cheaper, for one that is only told apart and never guessed at."""
    return f"event_{random.getrandbits(64):016x}"


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(8)}"
