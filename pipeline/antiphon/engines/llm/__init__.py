"""Embedded LLMs."""
