"""Runs Antiphon from a clone, first installing it into .venv if need be.

python3 run.py talk      or any other `antiphon` command
python3 run.py test      the test suite; further arguments go to pytest
"""

import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras: str) -> None:
    """Installs the tested versions, unless these same ones have been installed with these extras before."""
    stamp = VENV / f"installed{extras}"
    wanted = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing Antiphon into {VENV}, once.", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "-q", "-c", "constraints.txt", "-e", f".{extras}"]
    if subprocess.call(pip, cwd=ROOT, stdout=sys.stderr):
        sys.exit("The install failed; pip's reasons are above.")
    stamp.write_bytes(wanted)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Antiphon needs Python 3.11 or later.")
    testing = arguments[:1] == ["test"]
    install("[dev]" if testing else "")
    if {"gpu", "--config=gpu"} & set(arguments) and shutil.which("nvidia-smi"):
        install("[gpu]")  # second, or ONNX Runtime's CPU build would overwrite its GPU build
    if testing:
        # Many tests wait in real time, so two at once nearly halve a whole run.
        options = arguments[1:] or ["-n", "2", "--dist", "worksteal"]
        return subprocess.call([PYTHON, "-m", "pytest", *options], cwd=ROOT)
    command = [str(PYTHON), "-m", "antiphon_app", *arguments]
    if os.name != "nt":
        os.execv(PYTHON, command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the command's to handle
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
