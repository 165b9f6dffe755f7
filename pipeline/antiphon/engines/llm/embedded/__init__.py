"""A small LLM on ONNX Runtime."""
