"""Telephone calls over SIP. It needs the `sip` extra."""
