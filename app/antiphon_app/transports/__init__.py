"""The ways to call the server, one folder for each."""
