"""Keeping the assistant's own voice, as the microphone hears it, from being taken for the user's."""

from antiphon.audio.echo.guard import EchoGuard

__all__ = ["EchoGuard"]
