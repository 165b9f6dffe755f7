"""ASR, LLM, TTS and turn models: their Protocols, the registry and the loader."""
