"""Two runs side by side: one before a change and one after it, whether measured or predicted."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from antiphon_app.report.overview import rows
from antiphon_app.report.style import figure, plain, share, table, waited
from antiphon_app.report.summary import Summary

FEWEST_TURNS = 5


def comparison(before: Summary, after: Summary) -> Iterator[RenderableType]:
    verdict = {True: "more than chance", False: "within the noise", None: "too few turns to be sure"}
    yield Text.assemble(_headline(before, after), (f"  ({verdict[is_real(before, after)]})", "dim"))
    yield from ("", _stages(before, after, "before", "after"), "", _health(before, after))
    if changes := changed_setup(before, after):
        yield ""
        for name, (old, new) in changes.items():
            yield plain(f"{name}: {old} -> {new}")


def prediction(before: Summary, after: Summary, change: str, heard: int) -> Iterator[RenderableType]:
    turns = f"{before.heard:,}" if before.heard == heard else f"a sample of {before.heard:,}"
    yield plain(f"If {change}, over {turns} turns:")
    yield from (_headline(before, after), "", _stages(before, after, "now", "then"), "")
    yield Text("ms on the critical path. A stage that was hidden may now be waited for.", "dim")


def is_real(before: Summary, after: Summary) -> bool | None:
    """Whether a bootstrapped 95% interval of the change in median first audio leaves out zero."""
    if min(before.heard, after.heard) < FEWEST_TURNS:
        return None
    draw = np.random.default_rng(0).choice
    old, new = (
        np.median(draw([turn.first_audio_ms or 0 for turn in run.sample], (500, len(run.sample))), axis=1)
        for run in (before, after)
    )
    low, high = np.percentile(new - old, [2.5, 97.5])
    return bool(low > 0 or high < 0)


def changed_setup(before: Summary, after: Summary) -> dict[str, tuple[str, str]]:
    old, new = _usual_setup(before), _usual_setup(after)
    return {name: (old[name], new[name]) for name in old if name in new and old[name] != new[name]}


def _usual_setup(run: Summary) -> dict[str, str]:
    seen: Counter[tuple[str, str]] = Counter()
    for turn in run.sample:
        for section, values in turn.setup.items():
            if isinstance(values, dict):
                seen.update((f"{section}.{key}", str(value)) for key, value in values.items())
            else:
                seen[section, str(values)] += 1
    return dict(sorted(seen, key=seen.__getitem__))


def _headline(before: Summary, after: Summary) -> Text:
    if not before.first_audio_ms or not after.first_audio_ms:
        return Text("No reply was heard in one of the runs", "bold")
    old, new = before.first_audio_ms.waited["p50"], after.first_audio_ms.waited["p50"]
    gain = round(old) - round(new)
    moved = f"{abs(gain):,} ms {'sooner' if gain > 0 else 'later'}" if gain else "no change"
    return Text(f"First audio at p50: {old:,.0f} -> {new:,.0f} ms, {moved}", "bold")


def _stages(before: Summary, after: Summary, first: str, second: str) -> Table:
    headings = (f"{point}\n{name}" for point in ("p50", "p95") for name in (first, second, "change"))
    made = table("stage", "budget", *headings)
    old, new = ({label.plain: (label, line) for _, label, line in rows(run)} for run in (before, after))
    for name in sorted(new | old, key=lambda name: name == "first audio"):
        label, limit = (new | old)[name][0], (new | old)[name][1].limit_ms
        cells = []
        for point in ("p50", "p95"):
            was, now = (run[name][1].waited[point] if name in run else None for run in (old, new))
            cells += [
                *(waited(run[name][1], point) if name in run else figure(None) for run in (old, new)),
                _difference(round(now or 0) - round(was or 0)),
            ]
        made.add_row(label, figure(limit, style="dim"), *cells)
    return made


def _difference(ms: int) -> Text:
    return Text(f"{ms:+,} " if ms else "", "green" if ms < 0 else "red")


def _health(*runs: Summary) -> Table:
    made = table("", "before", "after")
    made.add_row("turns", *(f"{run.turns:,} " for run in runs))
    counts = [
        run.outcomes
        | {"cut-ins": run.cut_ins, "with dead air": run.turns_with_dead_air}
        | {"interrupted before heard": run.interrupted_before_heard}
        | {"with underruns": run.turns_with_underruns}
        for run in runs
    ]
    for name in runs[0].outcomes | runs[1].outcomes | counts[0]:
        shares = (share(count.get(name, 0), run.turns) for count, run in zip(counts, runs, strict=True))
        made.add_row(plain(name), *(f"{part} " for part in shares))
    return made
