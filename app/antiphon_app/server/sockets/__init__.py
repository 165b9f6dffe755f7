"""The network side of the server: ports, connections, and how often and how much they are read."""
