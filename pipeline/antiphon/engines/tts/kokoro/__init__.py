"""Kokoro TTS."""
