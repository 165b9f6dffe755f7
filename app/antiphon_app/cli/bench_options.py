"""The options of `antiphon bench`, apart from the libraries that it needs to run."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

from antiphon.speak.text.presets import MOST_CHUNK_WORDS, PRESETS

MOST_CALLS = 1000
NAMED_EAGERNESS = ("low", "medium", "high")

# The options that each benchmark takes, with their defaults.
OPTIONS: dict[str, dict[str, object]] = {
    "calls": {
        "mock_engines": False,
        "turns": None,
        "turns_per_call": 10,
        "listen": 20.0,
        "interruptions": 5,
        "eagerness": None,
    },
    "load": {"mock_engines": False, "recordings": None, "calls": None, "seconds": 60.0},
    "chunks": {"text": None, "sizes": None, "repeats": 5},
}


def add_bench_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("what", nargs="?", metavar="FOLDER | load | chunks", help="(default: synthesised questions)")
    add("--url", metavar="WS", help="a running server to measure, instead of starting one")
    add("--mock-engines", action="store_true", default=None, help="engines of fixed delay, 580 ms in all")
    add("--json", action="store_true", help="print JSON")
    add("--plot", type=Path, metavar="FILE", help="a PNG, SVG or PDF (default: beside the run's traces)")

    add = parser.add_argument_group("one caller: antiphon bench [FOLDER]").add_argument
    add("-n", "--turns", type=_number(int, 1, 10_000), metavar="N", help="(default: each recording once)")
    add("--turns-per-call", type=_number(int, 1, 10_000), metavar="N", help="(default 10)")
    add("--listen", type=_number(float, 0, 600), metavar="S", help="the most to hear of a reply (default 20)")
    add("--interruptions", type=_number(int, 0, 1000), metavar="N", help="replies to speak over (default 5)")
    add(
        "--eagerness",
        type=_several(_number(float, 0, 1), NAMED_EAGERNESS),
        metavar="LIST",
        help="sweep it, and plot the wait against cut-ins: 0,0.5,1 or low,medium,high",
    )

    add = parser.add_argument_group("many callers: antiphon bench load").add_argument
    add("--calls", type=_several(_number(int, 1, MOST_CALLS)), metavar="LIST", help="the steps: 1,10,30")
    add("--seconds", type=_number(float, 1, 3600), metavar="S", help="the length of a step (default 60)")
    add("--recordings", type=Path, metavar="FOLDER", help="(default: synthesised questions)")

    add = parser.add_argument_group("the voice alone: antiphon bench chunks").add_argument
    add("--text", help="(default: 60 words)")
    add(
        "--sizes",
        type=_several(_number(int, 1, MOST_CHUNK_WORDS), tuple(PRESETS)),
        metavar="LIST",
        help="words in a chunk, or presets: 2,8,assistant",
    )
    add("--repeats", type=_number(int, 1, 1000), metavar="N", help="readings at each size (default 5)")


def _number(kind: Callable[[str], float], least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if least <= (value := kind(text)) <= most:
                return value
        except ValueError:
            pass
        raise ArgumentTypeError(f"should be a {'whole ' * (kind is int)}number from {least} to {most}")

    return parse


def _several(
    parse: Callable[[str], float], names: tuple[str, ...] = ()
) -> Callable[[str], list[float | str]]:
    def parse_all(text: str) -> list[float | str]:
        parts = [part.strip() for part in text.split(",")]
        try:
            return list(dict.fromkeys(part if part in names else parse(part) for part in parts))
        except ArgumentTypeError as error:
            raise ArgumentTypeError(f"each {error}" + f", or {', '.join(names)}" * bool(names)) from None

    return parse_all
