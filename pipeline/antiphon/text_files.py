"""Reads a text file, however it was saved."""

from pathlib import Path

from bs4 import UnicodeDammit


def read_text(path: Path) -> str:
    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
