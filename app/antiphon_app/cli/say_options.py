"""The options of `antiphon say`, apart from the libraries that it needs to run."""

from argparse import ArgumentParser
from pathlib import Path


def add_say_options(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("text", nargs="?", metavar="TEXT", help="what to say (default, or -: standard input)")
    add("--file", type=Path, help="say a UTF-8 text file")

    add = parser.add_argument
    add("--out", type=Path, metavar="WAV", help="save the speech instead of playing it")
    add("--json", action="store_true", help="print the timings as JSON instead of playing it")
    add("--preset", metavar="NAME", help="assistant (the default), interpretation, audiobook or subtitles")
    add("--subtitles", type=Path, metavar="FILE", help="write each clause's times as .srt or .vtt")
    add("--output", metavar="DEVICE", help="the loudspeaker's number, or part of its name")
