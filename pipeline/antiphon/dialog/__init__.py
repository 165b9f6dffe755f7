"""Turn-taking as pure functions: no I/O, clock or thread."""
