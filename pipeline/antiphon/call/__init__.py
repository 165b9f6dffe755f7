"""One call: the session, and the parts that carry out what turn-taking decides."""
