"""The options of `antiphon bench`, apart from the libraries that it needs to run."""

from argparse import ArgumentParser


def add_bench_options(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
