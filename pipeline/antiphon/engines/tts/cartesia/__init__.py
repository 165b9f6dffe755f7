"""Speech from Cartesia."""
