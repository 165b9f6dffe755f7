"""What happens when the GPU cannot be used. tests/gpu has the tests for when it can."""

import ctypes
import importlib.metadata
from pathlib import Path

import ctranslate2
import onnxruntime
import pytest

from antiphon.config import load_settings
from antiphon.engines.asr.whisper import ct2_runtime as whisper_model
from antiphon.engines.loader import open_engines
from antiphon.engines.runtime import cuda, onnx_session
from antiphon.errors import ModelError
from tests.support.engine_server import engine_server
from tests.support.server import remote_settings
from tests.support.tiny_kokoro import write_tiny_kokoro

CUDA_13 = ["libcudart.so.13", "libcublasLt.so.13", "libcublas.so.13", "libcurand.so.10", "libcudnn.so.9"]


class Machine:
    """A driver with one card, and wheels that hold the libraries in `installed`."""

    def __init__(self, site):
        self.version, self.loaded, self._site = 13_000, [], site

    def install(self, *files):
        for file in files:
            (self._site / "nvidia" / file / "lib").mkdir(parents=True)
            (self._site / "nvidia" / file / "lib" / file).touch()

    def open(self, file):
        if file != "libcuda.so.1":
            if not Path(file).is_relative_to(self._site):
                raise OSError(file)
            self.loaded.append(Path(file).name)
        return self

    def __getattr__(self, function):
        def call(first, *_):
            if function == "cuDeviceGetName":
                first.value = b"RTX 4090"
            elif function != "cuInit":
                number = self.version if function == "cuDriverGetVersion" else 1
                ctypes.cast(first, ctypes.POINTER(ctypes.c_int))[0] = number
            return 0

        return call


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(cuda, "_open", machine.open)
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [onnx_session.CUDA, onnx_session.CPU])
    monkeypatch.setattr(onnxruntime, "cuda_version", "13.0")
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    return machine


def test_without_a_gpu_auto_takes_the_cpu_and_cuda_is_an_error(monkeypatch, capsys):
    monkeypatch.setattr(cuda, "gpu_names", list)
    assert cuda.choose_device("tts", "auto", pytest.fail) == "cpu" and not capsys.readouterr().out
    with pytest.raises(ModelError, match=r"tts\.device is cuda, but no NVIDIA GPU answers.*nvidia-smi"):
        cuda.choose_device("tts", "cuda", pytest.fail)


def test_the_wheels_libraries_are_loaded_for_both_runtimes(machine):
    machine.install(*CUDA_13, "libcublasLt.so.12", "libcublas.so.12")
    assert cuda.gpu_names() == ["RTX 4090"]
    assert cuda.choose_device("tts", "auto", onnx_session.cuda_obstacle) == "cuda"
    assert cuda.choose_device("asr", "cuda", whisper_model.cuda_obstacle) == "cuda"
    assert machine.loaded == [*CUDA_13, "libcublasLt.so.12", "libcublas.so.12"]


def test_auto_says_why_it_leaves_a_gpu_unused(machine, capsys):
    machine.install(*CUDA_13)
    machine.version = 12_080
    assert cuda.choose_device("tts", "auto", onnx_session.cuda_obstacle) == "cpu"
    assert "driver stops at CUDA 12; update it to one for CUDA 13" in capsys.readouterr().out


def test_an_overwritten_gpu_build_gets_the_command_that_mends_it(monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [onnx_session.CPU])
    monkeypatch.setattr(importlib.metadata, "version", lambda _: "1.30.1")
    assert "--force-reinstall --no-deps onnxruntime-gpu==1.30.1" in onnx_session.cuda_obstacle()


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_session_that_lands_on_the_cpu_is_an_error(tmp_path):
    if cuda.gpu_names():
        pytest.skip("here it would land on the GPU")
    with pytest.raises(ModelError, match=r"CUDA|GPU"):
        onnx_session.open_session(write_tiny_kokoro(tmp_path) / "onnx/model.onnx", device="cuda")


@pytest.mark.parametrize(
    ("stage", "installed", "named"),
    [
        ("tts", CUDA_13[:-1], r"cuDNN 9 \(libcudnn.so.9\)"),
        ("tts", [*CUDA_13[:-1], "libcudnn.so.8"], "cuDNN 9"),
        ("tts", ["libcudart.so.13", "libcublasLt.so.12", "libcublas.so.12"], "cuBLAS 13"),
        ("asr", CUDA_13, "cuBLAS 12"),
    ],
)
async def test_the_gpu_profile_does_not_start_without_a_library(machine, tmp_path, stage, installed, named):
    """Not even on its fallback voice."""
    machine.install(*installed)
    model = write_tiny_kokoro(tmp_path / "model")
    (model / "model.bin").touch()  # which makes it pass for a ready-made Whisper too
    async with engine_server() as server:
        others = [line for line in remote_settings(server.base_url) if not line.startswith(stage)]
        fallback = ["fallback.tts.engine=openai", f"fallback.tts.base_url={server.base_url}"]
        own = [f"{stage}.model={model}", f"models.dir={tmp_path}/store"]
        with pytest.raises(
            ModelError, match=rf'{stage}.device is cuda, but {named}.*pip install "\.\[gpu\]"'
        ):
            async with open_engines(load_settings(["gpu"], [*others, *fallback, *own], {})):
                pass
