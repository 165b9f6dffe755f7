"""Opens ONNX models so that several can share a few cores."""

from pathlib import Path

import onnxruntime

from antiphon.errors import ModelError


def open_session(model: Path, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # A pool that spins after its step takes a core from the next engine's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Without VNNI, an x86 CPU's quickest 8-bit products overflow.
    options.add_session_config_entry("session.x64quantprecision", "1")
    try:
        return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(f"{model} is not a usable ONNX model ({reason}); fetch it again") from error
