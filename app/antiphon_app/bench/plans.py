"""Turns the command line into a benchmark that is ready to run. Bad input is refused before any wait."""

import asyncio
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from rich.console import RenderableType

from antiphon.errors import ConfigError
from antiphon.settings import Settings
from antiphon.speak.text.presets import PRESETS
from antiphon_app.bench import plots, tables
from antiphon_app.bench.chunks import TEXTS, Chunks, Size
from antiphon_app.bench.clips import Clip, read_clips
from antiphon_app.bench.figures import Figures
from antiphon_app.bench.load import Load
from antiphon_app.bench.questions import synthesise_clips
from antiphon_app.bench.servers import STAGES, changed, is_loopback, start_server
from antiphon_app.bench.single import Single, running_order
from antiphon_app.simulate.realtime_caller import Target
from antiphon_app.terminal.dialling import call_url

EMBEDDED_STEPS = (1, 2, 3, 4, 6)
REMOTE_STEPS = (1, 10, 20, 30, 45, 60)
LOAD_RECORDINGS = 50
SIZES: tuple[Size, ...] = (1, 2, 4, 8, 16, 32, 60, *PRESETS)


@dataclass(frozen=True)
class Leg:
    """One benchmark against one server."""

    label: str
    length: int  # how many times it advances the progress bar
    server: AbstractContextManager[Target]
    benchmark: Single | Load | Chunks


@dataclass(frozen=True)
class Plan:
    legs: Sequence[Leg]
    figures: Callable[[], Figures]  # so far; empty if nothing has been measured
    show: Callable[[Figures], Iterable[RenderableType]]
    draw: plots.Draw


def plan_calls(args: Namespace, settings: Settings) -> Plan:
    clips = _clips(Path(args.what) if args.what else None, settings, args.turns)
    order = running_order(clips, args.turns or len(clips))
    if len(order) > len(clips):
        settings = _without_cache(args, settings)
    language = None if args.mock_engines else settings.asr.language
    if not args.eagerness:
        single = Single(order, args.turns_per_call, args.listen, args.interruptions, language)
        leg = Leg("turns", single.length, _server(args, settings), single)
        return Plan([leg], single.figures, tables.show_single, plots.draw_single)

    def leg_at(eagerness: float | str) -> Leg:
        if isinstance(eagerness, str):
            server = _server(args, settings, eagerness)
        elif args.url:
            raise ConfigError("a running server can be asked only for --eagerness low,medium,high")
        else:
            server = _server(args, changed(settings, "turn", eagerness=eagerness))
        single = Single(order, args.turns_per_call, args.listen, 0, language)
        return Leg(f"turns at eagerness {eagerness}", single.length, server, single)

    def figures() -> Figures:
        runs = zip(args.eagerness, (leg.benchmark.figures() for leg in legs), strict=True)
        sweep = [{"eagerness": eagerness, **run} for eagerness, run in runs if run]
        return {"sweep": sweep} if sweep else {}

    legs = [leg_at(eagerness) for eagerness in args.eagerness]
    return Plan(legs, figures, tables.show_sweep, plots.draw_sweep)


def plan_load(args: Namespace, settings: Settings) -> Plan:
    if args.url and not is_loopback(call_url(args.url)):
        raise ConfigError("bench load calls only this machine; run it on the server's, with a loopback --url")
    is_gateway = args.mock_engines or all(settings.engine_of(stage).provider.needs_url for stage in STAGES)
    calls = sorted(args.calls or (REMOTE_STEPS if is_gateway else EMBEDDED_STEPS))
    load = Load(_clips(args.recordings, settings, LOAD_RECORDINGS), calls, args.seconds)
    # The point is to find the limit, so the default one must not stand in the way.
    settings = changed(settings, "server", max_calls=settings.server.max_calls or calls[-1])
    leg = Leg("steps", len(calls), _server(args, _without_cache(args, settings)), load)
    return Plan([leg], load.figures, tables.show_load, plots.draw_load)


def plan_chunks(args: Namespace, settings: Settings) -> Plan:
    text = TEXTS.get(settings.asr.language, TEXTS["en"]) if args.text is None else args.text
    chunks = Chunks(text, args.sizes or SIZES, args.repeats)
    # Only the voice is measured, so the other models need not be loaded.
    own = start_server(_without_cache(args, settings), mocked=("asr", "llm"))
    leg = Leg(
        "readings", len(chunks.sizes) * args.repeats, _server(args, settings) if args.url else own, chunks
    )
    return Plan([leg], chunks.figures, tables.show_chunks, plots.draw_chunks)


def _clips(folder: Path | None, settings: Settings, most: int | None) -> list[Clip]:
    return read_clips(folder.expanduser(), most) if folder else asyncio.run(synthesise_clips(settings, most))


def _without_cache(args: Namespace, settings: Settings) -> Settings:
    """A model answers a repeated question in the same words, which the cache would voice at once."""
    return settings if args.mock_engines else changed(settings, "speech", cache_mb=0)


def _server(
    args: Namespace, settings: Settings, eagerness: str | None = None
) -> AbstractContextManager[Target]:
    if args.url:
        return nullcontext(Target(call_url(args.url), settings.server.api_key, eagerness))
    return start_server(settings, STAGES if args.mock_engines else (), eagerness)
