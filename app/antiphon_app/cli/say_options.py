"""The options of `antiphon say`, apart from the libraries that it needs to run."""

from argparse import ArgumentParser


def add_say_options(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
