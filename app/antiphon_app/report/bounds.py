"""`--check`: whether a run kept to its budget, and to any bounds on what callers suffered."""

import re
from collections.abc import Iterator, Mapping, Sequence

from antiphon.errors import ConfigError
from antiphon_app.report.summary import Summary

UNITS = {"cut_ins": "%", "failures": "%", "wait": "ms", "dead_air": "ms"}


def parse_bounds(texts: Sequence[str]) -> dict[str, float]:
    bounds = {}
    for text in filter(None, map(str.strip, ",".join(texts).lower().split(","))):
        found = re.fullmatch(r"(\w+)\s*=\s*(\d{1,9}(?:\.\d+)?)\s*(%|ms|s|)", text.replace("-", "_"))
        if not found or found[1] not in UNITS or (found[3] and (found[3] == "%") != (UNITS[found[1]] == "%")):
            raise ConfigError(f"--bound {text!r}: write cut_ins=5%, failures=1%, wait=1500ms or dead_air=2s")
        bounds[found[1]] = float(found[2]) * (1000 if found[3] == "s" else 1)
    return bounds


def breaches(summary: Summary, percentile: str, bounds: Mapping[str, float]) -> Iterator[str]:
    for name in summary.over_budget(percentile):
        line = summary.stages[name]
        yield f"{name} by {line.over[percentile]:,.1f} ms"
    measured = {
        "cut_ins": 100 * summary.cut_ins / summary.turns,
        "failures": 100 * summary.outcomes.get("failed", 0) / summary.turns,
        "wait": summary.first_audio_ms.waited[percentile] if summary.first_audio_ms else 0,
        "dead_air": summary.dead_air_ms["max"],
    }
    for name, bound in bounds.items():
        if measured[name] > bound:
            yield f"{name} {measured[name]:,.1f} {UNITS[name]} against {bound:g}"
