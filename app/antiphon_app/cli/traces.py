"""`antiphon traces`: where the wait went, and what to change first."""

import json
import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import msgspec
from rich.console import Group, RenderableType

from antiphon.errors import AntiphonError, ConfigError
from antiphon.settings import Settings
from antiphon.trace.budget import budget_lines
from antiphon.trace.record import Record
from antiphon_app.evals.from_recording import write_scenario
from antiphon_app.exports.chrome import write_chrome_trace
from antiphon_app.replay.recording import SUFFIX, Recording
from antiphon_app.report.advice import advise
from antiphon_app.report.bounds import breaches, parse_bounds
from antiphon_app.report.call_timeline import call_timeline
from antiphon_app.report.call_views import call_list, call_view
from antiphon_app.report.calls import read_ends, worst_first
from antiphon_app.report.comparison import changed_setup, comparison, is_real, prediction
from antiphon_app.report.filters import Filter, find_turn, parse_moment
from antiphon_app.report.following import Follower
from antiphon_app.report.forecast import describe_change, forecast, parse_change
from antiphon_app.report.overview import as_json, overview, turn_line
from antiphon_app.report.reading import read_records, trace_files
from antiphon_app.report.style import counted, open_console, plain
from antiphon_app.report.summary import Summary, summarise
from antiphon_app.report.turns import TracedTurn, as_turn, read_turns
from antiphon_app.report.waterfall import waterfall
from antiphon_app.viewer.recordings import find_recording

MOST_WARNINGS, MOST_TURNS, MOST_CALLS = 10, 5, 20
POLL_S = 0.25


def run(args: Namespace, settings: Settings) -> int:
    checks = args.check or args.bound
    if args.follow and (checks or args.html or args.chrome or args.scenario):
        raise ConfigError("--check and the exports are about turns that are over; leave out --follow")
    if args.turn and checks:
        raise ConfigError("--check is about a whole run; leave out --turn")
    command = TracesCommand(args, settings)
    try:
        if args.follow:
            return command.follow()
        return command.show_turn() if args.turn else command.show_run()
    except BrokenPipeError:  # as in `| head`; Python would complain again as it flushed at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


class TracesCommand:
    def __init__(self, args: Namespace, settings: Settings) -> None:
        self._args = args
        self._path: Path = (args.path or settings.traces.dir).expanduser()
        self._budget = budget_lines(settings.budget)
        self._percentile = f"p{args.percentile}"
        self._console = open_console()
        self._folder = self._path if self._path.is_dir() else self._path.parent
        self._bounds = parse_bounds(args.bound)
        self._skipped = 0
        self._filter = Filter(
            call=args.call,
            outcomes=args.outcome,
            since=parse_moment("--since", args.since),
            until=parse_moment("--until", args.until),
            model=args.model,
            slower_than=args.slower_than,
            overrunning=self._budget if args.over_budget else None,
        )

    def show_run(self) -> int:
        summary = self._summarise(self._path)
        if self._args.compare:
            self._compare(self._summarise(self._args.compare), summary)
        elif self._args.what_if:
            self._predict(summary)
        elif self._args.calls:
            calls = worst_first(self._turns_again(), self._budget, self._folder)
            self._print(
                {"calls": msgspec.to_builtins(calls)}, call_list(calls, self._args.slowest or MOST_CALLS)
            )
        else:
            self._report(summary)
        self._export(self._records)
        if self._args.check or self._bounds:
            self._check(summary)
        return 0

    def show_turn(self) -> int:
        turn = find_turn(self._turns(self._path), self._args.turn)

        def whole() -> Iterator[Record]:
            return islice((record for record in self._records() if as_turn(record).id == turn.id), 1)

        self._print(self._args.json and next(whole()), waterfall(turn, self._budget, self._console))
        self._export(whole)
        return 0

    def _report(self, summary: Summary) -> None:
        advice = advise(summary, self._percentile, self._budget)
        data = self._json(summary) | {"fix_first": advice and asdict(advice), "skipped_lines": self._skipped}
        view = list(overview(summary, advice, self._budget, self._console))
        if self._args.call and summary.calls == 1:
            turns = list(self._turns_again())
            call = call_timeline(turns, read_ends(self._folder, [turns[0].call_id]).get(turns[0].call_id))
            data["call"], view = asdict(call), [*call_view(call, self._console), "", *view]
        self._print(data, view)

    def follow(self) -> int:
        follower = Follower(self._path, _say)
        _say(f"following {self._path}; Ctrl-C stops")
        while True:
            for record in follower.poll():
                if not self._filter.accepts(turn := as_turn(record)):
                    continue
                if self._args.json:
                    print(json.dumps(record), flush=True)
                else:
                    line = turn_line(turn, self._budget)
                    self._console.print(line, no_wrap=True, soft_wrap=not self._console.is_terminal)
            time.sleep(POLL_S)

    def _compare(self, before: Summary, after: Summary) -> None:
        both = {"before": self._json(before), "after": self._json(after)}
        verdict = {"more_than_chance": is_real(before, after), "setup": changed_setup(before, after)}
        self._print(both | verdict, comparison(before, after))

    def _predict(self, summary: Summary) -> None:
        change = parse_change(self._args.what_if, summary.stages)
        before, after = forecast(summary, change, self._budget)
        both = {"before": self._json(before), "after": self._json(after)}
        self._print(both, prediction(before, after, describe_change(change), summary.heard))

    def _check(self, summary: Summary) -> None:
        if not summary.heard:
            raise AntiphonError("no reply was heard, so the budget cannot be checked; see the outcomes above")
        if over := list(breaches(summary, self._percentile, self._bounds)):
            raise AntiphonError(f"over budget at {self._percentile}: {', '.join(over)}")

    def _export(self, records: Callable[[], Iterator[Record]]) -> None:
        for target in filter(None, (self._args.html, self._args.chrome, self._args.scenario)):
            if target.exists() and any(target.samefile(file) for file in trace_files(self._path)):
                raise ConfigError(f"{target} holds the traces; write to another file")
            try:
                if target is self._args.html:
                    from antiphon_app.viewer.page import write_page

                    write_page(records(), target, self._folder, self._budget)
                elif target is self._args.chrome:
                    write_chrome_trace(map(as_turn, records()), target)
                else:
                    self._write_scenario(sorted(map(as_turn, records()), key=lambda turn: turn.turn), target)
            except OSError as error:
                raise ConfigError(f"cannot write {target} ({error.strerror}); choose another file") from None
            _say(f"wrote {target}")

    def _write_scenario(self, turns: list[TracedTurn], target: Path) -> None:
        if len({turn.call_id for turn in turns}) > 1:
            raise ConfigError("a scenario is one call; choose it with --call or --turn")
        wav = (place := turns[0].recording) and find_recording(self._folder, place.file)
        write_scenario(turns, Recording(wav.with_suffix(SUFFIX)).microphone if wav else None, target)

    def _summarise(self, path: Path) -> Summary:
        return summarise(
            self._turns(path), self._budget, MOST_TURNS if self._args.slowest is None else self._args.slowest
        )

    def _turns(self, path: Path) -> Iterator[TracedTurn]:
        read = kept = 0
        for turn in read_turns(path, self._warn):
            read += 1
            if self._filter.accepts(turn):
                kept += 1
                yield turn
        if self._skipped > MOST_WARNINGS:
            _say(f"{self._skipped:,} lines were skipped in all")
        if not read and self._skipped:
            raise AntiphonError(f"nothing in {path} is a trace; it should have one JSON record on each line")
        if not read:
            raise AntiphonError(f"no traces in {path}; make some with `antiphon ask`, or name another path")
        if not kept:
            raise AntiphonError(f"the filters leave none of {counted(read, 'turn')} in {path}; loosen them")

    def _turns_again(self) -> Iterator[TracedTurn]:
        return filter(self._filter.accepts, read_turns(self._path, lambda _: None))

    def _records(self) -> Iterator[Record]:
        """A second reading, so whatever is wrong with the files has been said."""
        records = read_records(self._path, lambda _: None)
        return (record for record in records if self._filter.accepts(as_turn(record)))

    def _warn(self, message: str) -> None:
        self._skipped += 1
        if self._skipped <= MOST_WARNINGS:
            _say(message)

    def _json(self, summary: Summary) -> dict[str, object]:
        return as_json(summary, self._budget, self._percentile)

    def _print(self, data: object, view: Iterable[RenderableType]) -> None:
        if self._args.json:
            print(json.dumps(data), flush=True)
            return
        with self._console.capture() as captured:
            self._console.print(Group(*view))
        print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


def _say(message: str) -> None:
    print(f"antiphon: {plain(message)}", file=sys.stderr)
