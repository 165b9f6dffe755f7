"""Parts that several TTS engines use."""
