"""Spark-TTS."""
