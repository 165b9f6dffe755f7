"""Embedded TTS, one folder for each engine."""
