"""The models, behind three small Protocols, and the scheduler that they share."""
