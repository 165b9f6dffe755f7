"""Calls over WebRTC, as OpenAI has them. It needs the `webrtc` extra."""
