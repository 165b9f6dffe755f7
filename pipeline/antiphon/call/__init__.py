"""The parts of a call that the session wires together: its turns, its replies and their words."""
