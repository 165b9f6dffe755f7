"""TTS on sherpa-onnx."""
