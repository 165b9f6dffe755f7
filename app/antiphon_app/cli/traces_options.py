"""The options of `antiphon traces`, apart from the libraries that it needs to run."""

from argparse import ArgumentParser
from pathlib import Path


def add_traces_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("path", nargs="?", type=Path, metavar="PATH", help="a trace file or a folder (default: traces.dir)")
    add("--json", action="store_true", help="print JSON")
    add("--slowest", type=int, metavar="N", help="how many slow turns (5) or bad calls (20) to list")
    add("--check", action="store_true", help="exit with 1 if a stage is over its budget")
    add(
        "--bound",
        action="append",
        default=[],
        help="also check cut_ins=5%%, failures=1%%, wait=2s or dead_air=3s",
    )
    add("--percentile", type=int, choices=[50, 95, 99], default=95, help="to hold to the budget (default 95)")
    add("--html", type=Path, metavar="FILE", help="write the viewer as one file")
    add(
        "--scenario",
        type=Path,
        metavar="FILE",
        help="write one call or turn as a scenario for `antiphon eval`",
    )
    add("--chrome", type=Path, metavar="FILE", help="write Chrome trace JSON, which Perfetto opens")

    add = parser.add_argument_group("other views").add_mutually_exclusive_group().add_argument
    add("--turn", metavar="ID", help="one turn as a waterfall: CALL_ID-TURN, slowest or last")
    add("--calls", action="store_true", help="list the calls, worst first")
    add("--what-if", action="append", metavar="CHANGE", help="predict llm=2x (as fast) or endpoint=200ms")
    add("--compare", type=Path, metavar="BEFORE", help="set an earlier run beside this one")
    add("-f", "--follow", action="store_true", help="show each turn as it is written")

    add = parser.add_argument_group("filters").add_argument
    add("--since", metavar="TIME", help="30m, 2h, 7d or a date and time")
    add("--until", metavar="TIME")
    add("--call", metavar="ID", help="a call's id, or the start of one; also shows that call on a time axis")
    add("--outcome", action="append", default=[], help="completed, interrupted, failed and so on")
    add("--model", metavar="NAME", help="part of the name of an engine, model or device in use")
    add("--slower-than", type=float, metavar="MS")
    add("--over-budget", action="store_true")
