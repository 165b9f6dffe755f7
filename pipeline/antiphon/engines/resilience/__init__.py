"""Deadlines, retries, circuit breakers and fallbacks around any engine."""
