"""Turns streamed text into one ordered track of audio."""
