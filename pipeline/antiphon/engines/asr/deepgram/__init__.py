"""Recognition by Deepgram."""
