"""Reads traces, and tells an engineer where the wait went."""
