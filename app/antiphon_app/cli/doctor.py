"""`antiphon doctor`"""

from argparse import Namespace
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from antiphon.printable import printable
from antiphon.settings import Settings
from antiphon_app.doctor.audio import check_audio
from antiphon_app.doctor.finding import Finding, Verdict
from antiphon_app.doctor.gpu import check_gpu
from antiphon_app.doctor.machine import check_port, check_traces
from antiphon_app.doctor.models import check_models
from antiphon_app.doctor.servers import check_call_server, check_engine_servers
from antiphon_app.terminal.sound.choice import hushed_drivers

STYLES = {Verdict.OK: "green", Verdict.NOTE: "yellow", Verdict.FAILED: "bold red"}


def run(args: Namespace, settings: Settings) -> int:
    console, failed = Console(soft_wrap=True), []
    with hushed_drivers():
        for finding in _examine(args, settings):
            verdict = Text(f"{finding.verdict:<6}", STYLES[finding.verdict])
            console.print(
                Text.assemble(verdict, (f"{finding.subject:<12} ", "bold"), printable(finding.detail))
            )
            if finding.verdict is Verdict.FAILED:
                failed.append(finding.subject)
    console.print(Text(f"\nTo fix: {', '.join(failed)}." if failed else "\nEverything that is needed works."))
    return 1 if failed else 0


def _examine(args: Namespace, settings: Settings) -> Iterator[Finding]:
    if not args.no_audio:
        yield from check_audio(args.audio_library, args.input, args.output)
    if args.url:
        yield check_call_server(args.url, settings)
        return
    yield from check_models(settings)
    yield from check_engine_servers(settings)
    yield check_traces(settings.traces)
    yield check_port(settings.server)
    yield from check_gpu(settings)
