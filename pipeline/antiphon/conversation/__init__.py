"""The conversation: its items, their history, and the prompt that is built from it."""
