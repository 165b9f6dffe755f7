"""One record per turn, saying where the wait went."""
