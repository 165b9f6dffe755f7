"""The recogniser and the voice as Ray Serve applications, for many gateways to share."""
