"""The OpenAI Realtime protocol: the wire format stays in here."""
