"""The tools that the server runs itself: Python functions and MCP servers."""
