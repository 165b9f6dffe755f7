"""`antiphon bench`"""

import asyncio
import gc
import json
import sys
import tempfile
import time
from argparse import Namespace
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from antiphon.errors import AntiphonError, ConfigError
from antiphon.settings import Settings
from antiphon_app.bench.figures import Figures
from antiphon_app.bench.plans import Leg, Plan, plan_calls, plan_chunks, plan_load
from antiphon_app.bench.plots import save_plot
from antiphon_app.bench.servers import changed
from antiphon_app.cli.bench_options import OPTIONS
from antiphon_app.report.style import open_console

PLANS = {"calls": plan_calls, "load": plan_load, "chunks": plan_chunks}
PLOT_FORMATS = (".png", ".svg", ".pdf")


def run(args: Namespace, settings: Settings) -> None:
    kind = args.what if args.what in ("load", "chunks") else "calls"
    _check(args, kind)
    folder = _new_folder(settings.traces.dir.expanduser())
    try:
        plan = PLANS[kind](args, changed(settings, "traces", dir=folder))
        gc.freeze()  # a collection over the libraries' objects would make the callers late
        try:
            for leg in plan.legs:
                _run_leg(leg)
        except (KeyboardInterrupt, AntiphonError):
            _report(plan, args, folder, is_complete=False)
            raise
        _report(plan, args, folder, is_complete=True)
    finally:
        if not any(folder.iterdir()):
            folder.rmdir()


def _check(args: Namespace, kind: str) -> None:
    """Also fills in the defaults."""
    for name in {name for options in OPTIONS.values() for name in options}:
        if getattr(args, name) is None:
            setattr(args, name, OPTIONS[kind].get(name))
        elif name not in OPTIONS[kind]:
            command = "antiphon bench" + f" {kind}" * (kind != "calls")
            raise ConfigError(f"--{name.replace('_', '-')} is not an option of `{command}`; see --help")
    if args.url and args.mock_engines:
        raise ConfigError("--mock-engines needs the benchmark's own server; leave out --url")
    if args.plot and (args.plot.suffix.lower() not in PLOT_FORMATS or not args.plot.parent.is_dir()):
        raise ConfigError(f"cannot write {args.plot}; --plot takes a PNG, SVG or PDF in a folder that exists")


def _new_folder(traces: Path) -> Path:
    """Each run has its own, so that its turns are not counted among real callers'."""
    try:
        traces.mkdir(parents=True, exist_ok=True)
        made = tempfile.mkdtemp(prefix=time.strftime("bench-%Y%m%d-%H%M%S-"), dir=traces)
    except OSError as error:
        raise ConfigError(f"cannot write in {traces} ({error.strerror}); set traces.dir") from None
    return traces / Path(made).name


def _run_leg(leg: Leg) -> None:
    columns = (BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"), TimeRemainingColumn())
    # Drawn only as it advances: a thread that redrew it would make the callers late.
    bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False, speed_estimate_period=3600)
    with leg.server as target, bar:
        advance = partial(bar.update, bar.add_task(leg.label, total=leg.length), advance=1, refresh=True)
        asyncio.run(leg.benchmark.run(target, advance))


def _report(plan: Plan, args: Namespace, folder: Path, is_complete: bool) -> None:
    if not (figures := plan.figures()):
        return
    plot = args.plot or folder / "plot.png"
    figures = {"complete": is_complete, "folder": str(folder), "plot": str(plot), **figures}
    if args.json:
        print(json.dumps(figures))
    else:
        open_console().print(
            *["Stopped early. So far:"] * (not is_complete), "", *plan.show(figures), "", sep="\n"
        )
    _save(plan, figures, folder, plot)
    print(f"Plot: {plot}", file=sys.stderr)
    if any(folder.glob("*.jsonl")):
        print(f"Where the wait went: antiphon traces {folder}", file=sys.stderr)


def _save(plan: Plan, figures: Figures, folder: Path, plot: Path) -> None:
    try:
        (folder / "results.json").write_text(json.dumps(figures, indent=1))
        save_plot(plan.draw, figures, str(plot))
    except OSError as error:
        raise ConfigError(f"cannot write {error.filename} ({error.strerror}); choose another place") from None
