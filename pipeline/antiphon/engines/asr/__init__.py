"""Embedded ASR, and the filters that every ASR's transcripts pass through."""
