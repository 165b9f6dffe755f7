"""Makes a very small LLM dependable: when it may call a tool, with what, and when it must say that it cannot."""
