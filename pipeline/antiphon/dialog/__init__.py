"""Turn-taking and endpointing, as pure functions."""
