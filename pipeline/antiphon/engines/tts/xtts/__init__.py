"""XTTS-v2 TTS."""
