"""Decides whether an engine runs on the GPU, and loads the CUDA libraries that pip installed."""

import ctypes
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import structlog

from antiphon.errors import ModelError
from antiphon.settings.engine import Device

Placement = Literal["cpu", "cuda"]

INSTALL = 'run `pip install ".[gpu]"` in the clone'
NO_GPU = "no NVIDIA GPU answers; check the driver with `nvidia-smi`"
SHARING = "check its driver and its free memory with `nvidia-smi`"
_WINDOWS = sys.platform == "win32"
_DRIVER = "nvcuda.dll" if _WINDOWS else "libcuda.so.1"

log = structlog.get_logger()


class Library(NamedTuple):
    title: str
    stem: str
    major: int

    @property
    def file(self) -> str:
        return f"{self.stem}64_{self.major}.dll" if _WINDOWS else f"lib{self.stem}.so.{self.major}"


CUBLAS = (Library("cuBLAS", "cublasLt", 12), Library("cuBLAS", "cublas", 12))


def choose_device(stage: str, wanted: Device, obstacle: Callable[[], str | None]) -> Placement:
    """`obstacle` says what keeps the engine's runtime off a GPU that is there, and the fix, if anything does.

    Only `auto` on a machine with no GPU takes the CPU without a word.
    """
    if wanted == "cpu":
        return "cpu"
    if not gpu_names():
        if wanted == "auto":
            return "cpu"
        problem: str | None = NO_GPU
    elif (problem := obstacle()) is None:
        return "cuda"
    if wanted == "cuda":
        raise ModelError(f"{stage}.device is cuda, but {problem}, or set {stage}.device=cpu")
    log.warning(f"{stage} runs on the CPU although there is a GPU: {problem}")
    return "cpu"


def gpu_names() -> list[str]:
    """The cards that the driver lets this process use."""
    try:
        driver = _open(_DRIVER)
    except OSError:
        return []
    count, card, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(256)
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    names = []
    for number in range(count.value):
        driver.cuDeviceGet(ctypes.byref(card), number)
        driver.cuDeviceGetName(name, len(name), card)
        names.append(name.value.decode())
    return names


def driver_obstacle(major: int) -> str | None:
    """For a runtime built on that version of CUDA, on a machine that has a GPU."""
    version = ctypes.c_int()
    _open(_DRIVER).cuDriverGetVersion(ctypes.byref(version))
    if version.value // 1000 < major:
        return f"the NVIDIA driver stops at CUDA {version.value // 1000}; update it to one for CUDA {major}"
    return None


def load_libraries(*libraries: Library) -> str | None:
    """Loads each in turn, and says which one would not, if any.

    NVIDIA's wheels put them where the system does not look. Once loaded, they are found by name.
    """
    for library in libraries:
        if not _loads(library.file):
            return f"{library.title} {library.major} ({library.file}) does not load; {INSTALL}"
    return None


def _loads(file: str) -> bool:
    in_wheels = [path for folder in sys.path for path in Path(folder).glob(f"nvidia/*/*/{file}")]
    for candidate in (*in_wheels, file):
        with suppress(OSError):
            _open(str(candidate))
            return True
    return False


def _open(file: str) -> ctypes.CDLL:
    return ctypes.CDLL(file, winmode=0)  # which lets Windows search PATH
