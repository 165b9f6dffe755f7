"""Measures a voice server from the caller's side of a real socket."""
