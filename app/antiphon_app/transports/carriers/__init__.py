"""Telephone calls that a carrier or a PBX streams to the server."""
