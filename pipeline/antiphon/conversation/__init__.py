"""The conversation: its history, the prompt that is built from it, and the items that clients edit."""
