"""The command line, the server, and the Python API that `from antiphon import Assistant` leads to."""
