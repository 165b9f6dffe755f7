"""Samples and what can be done to them without knowing what they say."""
