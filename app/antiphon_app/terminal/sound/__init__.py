"""Audio devices, behind one small interface with a PyAudio and a sounddevice implementation."""
