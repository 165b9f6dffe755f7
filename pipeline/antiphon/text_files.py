"""Reads a text file, however it was saved."""

import json
from pathlib import Path

from bs4 import UnicodeDammit


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, with any line endings."""
    text = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "windows-1252"]).unicode_markup
    return (text or "").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    return decode_text(path.read_bytes())
