"""The call page, and the ES module behind it."""
