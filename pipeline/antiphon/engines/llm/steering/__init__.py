"""Makes a very small LLM dependable: when it calls a tool, with what, and when it says that it cannot."""
