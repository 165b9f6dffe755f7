"""Checks this computer: the trace folder, the port and the GPU's libraries."""

import ctypes
import http.client
import sys
import tempfile
from contextlib import closing

from antiphon.errors import ConfigError
from antiphon.settings import ServerSettings, TraceSettings
from antiphon_app.doctor.finding import Finding, Verdict

_WINDOWS = sys.platform == "win32"
DRIVER = "nvcuda.dll" if _WINDOWS else "libcuda.so.1"
CUDA_LIBRARIES = {
    "cuBLAS 12": ("cublas64_12.dll" if _WINDOWS else "libcublas.so.12", "nvidia-cublas-cu12"),
    "cuDNN 9": ("cudnn64_9.dll" if _WINDOWS else "libcudnn.so.9", "nvidia-cudnn-cu12"),
}
SEARCH_PATH = "PATH" if _WINDOWS else "LD_LIBRARY_PATH"
ON_THE_CPU = "the embedded engines run on the CPU"


def check_traces(settings: TraceSettings) -> Finding:
    folder = settings.dir.expanduser().absolute()
    try:
        # The folder is made with the first trace, so the nearest one that exists is what must be writable.
        tempfile.TemporaryFile(dir=next(p for p in (folder, *folder.parents) if p.exists())).close()
    except OSError as error:
        fix = "set traces.dir to a folder that you can write to"
        return Finding(Verdict.FAILED, "traces", f"cannot write to {folder} ({error.strerror}); {fix}")
    return Finding(Verdict.OK, "traces", str(folder))


def check_port(settings: ServerSettings) -> Finding:
    from antiphon_app.server.running import listen

    address = f"{settings.host}:{settings.port}"
    try:
        listen(settings).close()
    except ConfigError as error:
        if _is_antiphon(settings):
            return Finding(Verdict.OK, "port", f"Antiphon is already serving on {address}")
        return Finding(Verdict.FAILED, "port", f"{error} for `antiphon serve`")
    return Finding(Verdict.OK, "port", f"{address} is free")


def check_gpu() -> Finding:
    if not _loads(DRIVER):
        return Finding(Verdict.NOTE, "GPU", f"no NVIDIA driver, and none is needed: {ON_THE_CPU}")
    missing = {name: package for name, (file, package) in CUDA_LIBRARIES.items() if not _loads(file)}
    if not missing:
        return Finding(
            Verdict.OK, "GPU", f"the driver, {' and '.join(CUDA_LIBRARIES)} load, but {ON_THE_CPU}"
        )
    fix = f"`pip install {' '.join(missing.values())}`, with the libraries on {SEARCH_PATH}"
    problem = f"{' and '.join(missing)} cannot be loaded, which is harmless while {ON_THE_CPU}"
    return Finding(Verdict.NOTE, "GPU", f"{problem}; a GPU runtime needs {fix}")


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library, winmode=0)  # which lets Windows search PATH
    except OSError:
        return False
    return True


def _is_antiphon(settings: ServerSettings) -> bool:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    try:
        with closing(http.client.HTTPConnection(host, settings.port, timeout=1)) as connection:
            connection.request("GET", "/readyz")
            return connection.getresponse().read(20) in (b"ready", b"starting")
    except (OSError, http.client.HTTPException):
        return False
