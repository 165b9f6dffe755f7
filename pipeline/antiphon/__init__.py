"""A self-hosted, full-duplex voice assistant. The library opens no port and touches no terminal."""
