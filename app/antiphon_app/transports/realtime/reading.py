"""Parses a client's message without holding up other calls. Only audio may make one large."""

import asyncio
import binascii
import json
import re
from contextlib import suppress
from typing import Any, Literal, NoReturn

import msgspec

from antiphon.errors import RequestError
from antiphon.ids import new_id
from antiphon_app.server.json_limits import check_shape

SMALL = 2**16  # characters that take no time worth counting
LONGEST_BESIDES_AUDIO = 2**20

_LONG_AUDIO = re.compile(r'"audio"\s{0,8}:\s{0,8}"(?=[^"]{4096})')
_ESCAPE = 6  # characters, at the longest


class _Append(msgspec.Struct):
    type: Literal["input_audio_buffer.append"]
    audio: bytes


_decode_append = msgspec.json.Decoder(_Append).decode


def packet_in(message: str | bytes) -> bytes | None:
    """The audio, if this is an ordinary append. Nearly every message is, so they have this short cut."""
    if len(message) <= SMALL:
        try:
            return _decode_append(message).audio
        except (ValueError, RecursionError):
            pass
    return None


async def read_message(message: str | bytes) -> dict[str, Any]:
    """Like `read_json`, except that long `audio` fields are decoded a piece at a time, and come as bytes."""
    text = _as_text(message)
    if len(text) <= SMALL:
        return read_json(text)
    kept, lifted, at, room = [], {}, 0, LONGEST_BESIDES_AUDIO
    while (field := _LONG_AUDIO.search(text, at, at + room)) and (end := text.find('"', field.end())) > 0:
        stand_in = new_id("audio")
        kept += [text[at : field.end()], stand_in]
        room -= field.end() - at
        lifted[stand_in], at = await _decoded(text, field.end(), end), end
    if len(text) - at > room:
        raise RequestError("message_too_large", "Apart from its audio, a message may be 1 MiB.")
    return read_json("".join([*kept, text[at:]]), lifted)


def read_json(message: str | bytes, lifted: dict[str, bytes | str] | None = None) -> dict[str, Any]:
    def put_back(fields: dict[str, Any]) -> dict[str, Any]:
        if lifted and isinstance(audio := fields.get("audio"), str):
            fields["audio"] = lifted.get(audio, audio)
        return fields

    text = _as_text(message).lstrip()
    check_shape(text := text if text.startswith("{") else "")
    try:
        data = json.loads(text, parse_constant=_not_json, object_hook=put_back if lifted else None)
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict):
        raise RequestError("invalid_json", "Each message should be one JSON object.")
    return data


async def _decoded(text: str, start: int, end: int) -> bytes | str:
    """What is not base64 stays text, for its field to refuse."""
    audio, left = bytearray(), ""
    with suppress(ValueError):
        while start < end:
            stop = min(start + SMALL, end)
            # Some encoders escape "/", "+" or "=".
            if stop < end and (escape := text.find("\\", stop - _ESCAPE, stop)) > 0:
                stop = escape
            piece = left + (json.loads(f'"{part}"') if "\\" in (part := text[start:stop]) else part)
            whole = len(piece) if stop == end else (len(piece) - 1) // 4 * 4
            if stop < end and "=" in piece[:whole]:
                raise ValueError
            audio += binascii.a2b_base64(piece[:whole], strict_mode=True)
            left, start = piece[whole:], stop
            await asyncio.sleep(0)
        return bytes(audio)
    return "not base64"


def _as_text(message: str | bytes) -> str:
    with suppress(UnicodeDecodeError):
        return message if isinstance(message, str) else message.decode()
    return ""


def _not_json(constant: str) -> NoReturn:
    raise ValueError(constant)
