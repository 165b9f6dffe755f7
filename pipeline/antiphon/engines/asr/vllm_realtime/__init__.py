"""Recognition by vLLM's realtime route."""
