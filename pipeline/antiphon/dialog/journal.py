"""Facts and effects as JSON, so that a recorded call's decisions can be made again."""

from typing import Any, get_args

from pydantic import TypeAdapter

from antiphon.dialog.effects import Effect, SetTimer
from antiphon.dialog.facts import Fact

VERSION = 1  # of the format; new kinds and fields do not change it

_ADAPTERS = {kind.__name__: TypeAdapter(kind) for kind in (*get_args(Fact), *get_args(Effect))}


def encode(value: Fact | Effect) -> dict[str, Any]:
    if isinstance(value, SetTimer):
        return {"type": "SetTimer", "seconds": value.seconds, "fact": encode(value.fact)}
    name = type(value).__name__
    return {"type": name, **_ADAPTERS[name].dump_python(value, mode="json")}


def decode_fact(data: dict[str, Any]) -> Fact:
    fact: Fact = _ADAPTERS[data["type"]].validate_python(data)
    return fact
