"""Paces a track to the caller, and records what was heard."""
