"""What the engines that speak over a WebSocket share."""
