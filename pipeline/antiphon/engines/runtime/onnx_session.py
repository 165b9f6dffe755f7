"""Opens ONNX models so that several can share a few cores, or on the GPU."""

import importlib.metadata
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import ModelProto, TensorProto, helper, numpy_helper
from onnxruntime import InferenceSession

from antiphon.engines.runtime.cuda import (
    INSTALL,
    SHARING,
    Library,
    Placement,
    driver_obstacle,
    load_libraries,
)
from antiphon.errors import ModelError

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# By default it times every algorithm for each new length of input, and no two phrases are as long.
CUDA_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC"}
WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"


def open_session(
    model: Path,
    threads: int = 1,
    device: Placement = "cpu",
    *,
    careful_int8: bool = False,
    load: Callable[[Path], ModelProto] | None = None,
) -> onnxruntime.InferenceSession:
    """`load` reads the graph and changes it, on the CPU only. Its weights stay in their own file."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # A pool that spins after its step takes a core from the next engine's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if careful_int8:  # slower by half, so only where the quick way would overflow
        options.add_session_config_entry("session.x64quantprecision", "1")
    if device == "cuda":
        return _open_on_the_gpu(model, options)
    try:
        if load:
            options.add_session_config_entry(WEIGHTS_FOLDER, str(model.parent))
        graph = load(model).SerializeToString() if load else str(model)
        return onnxruntime.InferenceSession(graph, options, providers=[CPU])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise ModelError(
            f"{model} is not a usable ONNX model ({reason_in(error)}); fetch it again"
        ) from error


def cuda_obstacle() -> str | None:
    """Loads what ONNX Runtime needs for a GPU, or says what is missing."""
    if CUDA not in onnxruntime.get_available_providers():
        try:
            version = importlib.metadata.version("onnxruntime-gpu")
        except importlib.metadata.PackageNotFoundError:
            return f"ONNX Runtime is its CPU build; {INSTALL}"
        # The two builds share a folder, and other packages insist on the CPU one.
        fix = f"run `pip install --force-reinstall --no-deps onnxruntime-gpu=={version}`"
        return f"ONNX Runtime's CPU build was installed over its GPU build; {fix}"
    major = int(onnxruntime.cuda_version.partition(".")[0])
    problem = load_libraries(
        Library("CUDA", "cudart", major),
        Library("cuBLAS", "cublasLt", major),
        Library("cuBLAS", "cublas", major),
        Library("cuRAND", "curand", 10),
        Library("cuDNN", "cudnn", 9),
    )
    if problem is None:
        onnxruntime.preload_dlls()  # those that only some operators use
    return problem or driver_obstacle(major)


def reason_in(error: Exception) -> str:
    """A failure in one of NVIDIA's libraries comes between a C++ signature and a source position."""
    line = str(error).strip().partition("\n")[0]
    return found[0].strip() if (found := re.search(r"CU\w+ failure [^;]+", line)) else line


def _open_on_the_gpu(model: Path, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    """Left to itself, ONNX Runtime moves to the CPU when the GPU fails, at the start or in any later run."""
    try:
        session = onnxruntime.InferenceSession(
            str(model), options, providers=[(CUDA, CUDA_OPTIONS), CPU], enable_fallback=False
        )
    except Exception as error:
        raise ModelError(f"{model} does not load on the GPU ({reason_in(error)}); {SHARING}") from error
    if CUDA not in session.get_providers():
        raise ModelError(f"ONNX Runtime could not start CUDA, for the reason that it gave above; {INSTALL}")
    return session


SIZE = 64


@cache
def products_overflow() -> bool:
    weights = numpy_helper.from_array(np.full((SIZE, SIZE), 127, np.int8), "weights")
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["values", "weights"], ["sums"])],
        "probe",
        [helper.make_tensor_value_info("values", TensorProto.UINT8, [SIZE, SIZE])],
        [helper.make_tensor_value_info("sums", TensorProto.INT32, [SIZE, SIZE])],
        [weights],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    session = InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    (sums,) = session.run(None, {"values": np.full((SIZE, SIZE), 255, np.uint8)})
    return bool((sums != SIZE * 255 * 127).any())
