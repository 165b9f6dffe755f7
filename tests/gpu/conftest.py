import pytest

from antiphon.engines.runtime.cuda import gpu_names


@pytest.fixture(autouse=True)
def needs_a_gpu():
    """With a card but without the `gpu` extra they fail instead, naming what is missing."""
    if not gpu_names():
        pytest.skip("needs an NVIDIA GPU")
