"""What embedded engines run on: the scheduler, ONNX Runtime, CUDA and the model cache."""
