"""Recognition by OpenAI's transcription sessions."""
