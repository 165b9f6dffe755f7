"""Engines behind an OpenAI-style HTTP server."""
