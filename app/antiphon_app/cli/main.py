"""Parses the command line, and turns every expected failure into one line."""

import argparse
import importlib
import io
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from antiphon.config import load_settings
from antiphon.errors import AntiphonError
from antiphon.printable import printable
from antiphon_app.cli.bench_options import add_bench_options
from antiphon_app.cli.cluster_options import add_cluster_options
from antiphon_app.cli.say_options import add_say_options
from antiphon_app.cli.traces_options import add_traces_options
from antiphon_app.logs import configure_logs


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("antiphon", description="A self-hosted, full-duplex voice assistant.")
    parser.add_argument("--version", action="version", version=f"antiphon {version('antiphon')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        group = sub.add_argument_group("settings (may be repeated)")
        group.add_argument("--config", action="append", default=[], metavar="FILE_OR_PROFILE")
        group.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE")
        return sub

    def client(name: str, summary: str) -> argparse.ArgumentParser:
        sub = command(name, summary)
        sub.add_argument("--url", metavar="WS", help="a running server to call, instead of local models")
        sub.add_argument("--input", metavar="DEVICE", help="the microphone's number, or part of its name")
        sub.add_argument("--output", metavar="DEVICE", help="the loudspeaker's number, or part of its name")
        sub.add_argument("--audio-library", choices=["pyaudio", "sounddevice"], help="(default: as found)")
        return sub

    talk = client("talk", "talk to it through the microphone and loudspeaker")
    talk.add_argument("--list-devices", action="store_true", help="list the audio devices, and stop")
    talk.add_argument("--push-to-talk", action="store_true", help="start and end each turn with Space")
    talk.add_argument("--half-duplex", action="store_true", help="close the microphone during replies")

    serve = command("serve", "take calls over the OpenAI Realtime protocol")
    serve.add_argument("--host", help="the address to listen on (default 127.0.0.1)")
    serve.add_argument("--port", help="(default 8765)")
    serve.add_argument(
        "--workers", metavar="N", help="processes (default: 1, or with remote engines the cores)"
    )
    serve.add_argument("--tls-cert", metavar="PEM", help="serve HTTPS, which a phone needs to call")
    serve.add_argument("--tls-key", metavar="PEM", help="the certificate's key, if it is a file of its own")
    serve.add_argument("--allow-no-key", action="store_true", help="listen beyond loopback with no api_key")

    ask = command("ask", "answer one spoken question from a file")
    ask.add_argument("audio", nargs="?", type=Path, help="a recording (default: a synthesised question)")
    ask.add_argument("--out", type=Path, metavar="WAV", help="save the spoken answer")
    ask.add_argument("--json", action="store_true", help="print transcript, reply and trace as JSON")

    add_say_options(command("say", "speak a text, and time its first packet"))
    add_bench_options(command("bench", "measure the wait from the caller's side"))
    add_cluster_options(
        command("cluster", "serve the recogniser and the voice on Ray, for gateways to share")
    )
    add_traces_options(command("traces", "show where the wait went, and what to change first"))

    replay = command("replay", "run a recorded call's decisions again, or its audio under other settings")
    replay.add_argument("recording", nargs="?", type=Path, help="a call's id or WAV (default: the newest)")
    replay.add_argument(
        "--audio", action="store_true", help="play it through the engines; --set implies this"
    )
    replay.add_argument("--json", action="store_true")
    replay.add_argument("--scenario", type=Path, metavar="TOML", help="write it as a scenario for `eval`")

    scenarios = command("eval", "run scenario files against the settings, your program or a server")
    scenarios.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="scenarios, or folders of them"
    )
    target = scenarios.add_mutually_exclusive_group()
    target.add_argument("--app", metavar="FILE.py[:NAME]", help="a program that makes an Assistant")
    target.add_argument("--url", metavar="WS", help="a running Realtime server")
    scenarios.add_argument(
        "--judge", metavar="FILE_OR_PROFILE", help="settings for the LLM that gives verdicts"
    )
    scenarios.add_argument("--repeat", type=int, default=1, metavar="N", help="runs of each scenario")
    scenarios.add_argument(
        "--pass-rate", type=float, default=1, metavar="SHARE", help="that must pass (default 1)"
    )
    scenarios.add_argument("--json", action="store_true", help="print JSON in place of the table")
    scenarios.add_argument("--junit", type=Path, metavar="XML", help="also write a JUnit report")

    models = command("models", "fetch the models that the settings name, or list those fetched")
    models.add_argument("action", choices=["pull", "list"])

    doctor = client("doctor", "check devices, models, servers and GPU libraries")
    doctor.add_argument("--no-audio", action="store_true", help="skip the devices, as on a server")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Windows pipe cannot carry every character
    names = ("host", "port", "workers", "tls_cert", "tls_key")
    flags = [f"server.{name}={value}" for name in names if (value := getattr(args, name, None))]
    try:
        settings = load_settings(args.config, args.set + flags)
        configure_logs(settings.log, calls=args.command == "serve")
        # Imported late, so that each command loads only the libraries that it uses.
        status: int | None = importlib.import_module(f"antiphon_app.cli.{args.command}").run(args, settings)
    except AntiphonError as error:
        print(f"antiphon: {printable(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status or 0
