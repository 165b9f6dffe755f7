"""What the transports that carry audio in packets have in common."""
