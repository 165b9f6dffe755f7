"""Piper, the default TTS."""
