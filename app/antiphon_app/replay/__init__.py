"""Runs a recorded call again: its decisions exactly, or its audio under other settings."""
