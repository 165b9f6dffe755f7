"""Text to speech without a call."""
