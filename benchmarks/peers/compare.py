"""Measures Antiphon, Pipecat and LiveKit Agents in turn with `antiphon bench`, on the same engines.

    python benchmarks/peers/compare.py [--systems antiphon,pipecat,livekit] [--config NAME] [--set KEY=VALUE]
                                       [FOLDER and other options of `antiphon bench`]

Each peer is installed in an environment of its own, the first time. Everything listens on loopback.
"""

import argparse
import json
import socket
import subprocess
import sys
import time
import venv
from contextlib import ExitStack, contextmanager
from pathlib import Path

import platformdirs

from antiphon.config import load_settings

HERE = Path(__file__).resolve().parent
PACKAGES = {
    "pipecat": ["pipecat-ai==1.15.0", "websockets"],
    "livekit": ["livekit-agents[openai]==1.8.9", "websockets"],
}
START_S = 300


def python_of(peer):
    folder = platformdirs.user_cache_path("antiphon-peers") / peer
    python, stamp = folder / "bin/python", folder / "installed"
    if not stamp.exists() or stamp.read_text() != repr(PACKAGES[peer]):
        print(f"Installing {peer} into {folder}, once.", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PACKAGES[peer]], check=True)
        stamp.write_text(repr(PACKAGES[peer]))
    return python


@contextmanager
def serving(python, script, *arguments):
    """Runs a script that listens on the port in its first argument, and yields that port."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with subprocess.Popen([python, HERE / script, str(port), *arguments], stdout=sys.stderr) as server:
        try:
            deadline = time.monotonic() + START_S
            while not is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{script} did not start; its output is above")
                time.sleep(0.2)
            yield port
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def measure(system, layers, instructions, bench_options):
    with ExitStack() as stack:
        target = layers
        if system in PACKAGES:
            python = python_of(system)
            engines = stack.enter_context(serving(sys.executable, "engines.py", *layers))
            base_url = f"http://127.0.0.1:{engines}/v1"
            port = stack.enter_context(serving(python, f"{system}_agent.py", base_url, instructions))
            target = [*layers, f"--url=ws://127.0.0.1:{port}/v1/realtime"]
        command = [sys.executable, "-m", "antiphon_app", "bench", "--json", *target, *bench_options]
        bench = subprocess.run(command, stdout=subprocess.PIPE)
    return json.loads(bench.stdout) if bench.returncode == 0 else sys.exit(f"measuring {system} failed")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--systems", default=",".join(["antiphon", *PACKAGES]))
    parser.add_argument("--config", action="append", default=[])
    parser.add_argument("--set", action="append", default=[])
    args, bench_options = parser.parse_known_args()
    if unknown := set(args.systems.split(",")) - {"antiphon", *PACKAGES}:
        parser.error(
            f"there is no system called {unknown.pop()}; choose from antiphon, {', '.join(PACKAGES)}"
        )
    overrides = ["speech.cache_mb=0", *args.set]
    layers = [*(f"--config={name}" for name in args.config), *(f"--set={one}" for one in overrides)]
    instructions = load_settings(args.config, overrides).llm.system_prompt
    print(f"{'':10}{'p50 ms':>8}{'p95 ms':>8}{'cut into':>10}{'unanswered':>12}{'stuttered':>11}", flush=True)
    for system in args.systems.split(","):
        run = measure(system, layers, instructions, bench_options)
        p50, p95 = (f"{run['first_audio_ms'][name] or 0:8.0f}" for name in ("p50", "p95"))
        print(
            f"{system:10}{p50}{p95}{run['cut_ins']:10}{run['unanswered']:12}{run['stuttered']:11}", flush=True
        )


if __name__ == "__main__":
    main()
