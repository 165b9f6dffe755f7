"""Adds up the workers' metrics.

Each saves its own whenever any is scraped. A dead worker's last counts stay in the sum, so that no counter
ever falls.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
import msgspec
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from antiphon_app.server.workers.board import Team
from antiphon_app.server.workers.forwarding import session_with

PATIENCE_S = 2.0

_Join = Callable[[float, float], float]
_JOINS: dict[str, _Join] = {
    "antiphon_ready": max,
    "antiphon_healthy": min,
    "antiphon_draining": max,
    "process_start_time_seconds": min,
}


class _Family(msgspec.Struct):
    name: str
    documentation: str
    type: str
    samples: list[tuple[str, dict[str, str], float]]


def save(team: Team, own: Collector) -> None:
    families = [
        _Family(
            one.name, one.documentation, one.type, [(s.name, s.labels, float(s.value)) for s in one.samples]
        )
        for one in own.collect()
    ]
    draft = team.folder / f"{os.getpid()}-{threading.get_ident()}.draft"
    draft.write_bytes(msgspec.json.encode(families))
    draft.replace(team.folder / f"{os.getpid()}.metrics")


async def have_others_save(team: Team, headers: dict[str, str]) -> set[str]:
    """Returns the ids of the processes that did."""

    async def ask(number: int) -> str:
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(PATIENCE_S), session_with(team, number) as session:
                return await (await session.get("http://worker/metrics", headers=headers)).text()
        return ""

    others = (number for number in range(len(team.board.rows)) if number != team.number)
    return set(await asyncio.gather(*map(ask, others)))


@dataclass(frozen=True)
class AllWorkers(Collector):
    team: Team
    live: set[str]  # the ids of the processes whose gauges count
    max_calls: int | None  # for the whole server

    def collect(self) -> Iterator[Metric]:
        files = sorted(self.team.folder.glob("*.metrics"))
        by_name: dict[str, list[_Family]] = {}
        for file in files:
            for family in msgspec.json.decode(file.read_bytes(), type=list[_Family]):
                if family.type != "gauge" or file.stem in self.live:
                    by_name.setdefault(family.name, []).append(family)
        yield from map(self._joined, by_name.values())
        answering = sum(row.is_answering for row in self.team.board.rows)
        yield GaugeMetricFamily("antiphon_workers", "Worker processes that are taking calls.", answering)

    def _joined(self, families: list[_Family]) -> Metric:
        first = families[0]
        metric = Metric(first.name, first.documentation, first.type)
        for (name, labels), value in _join(sample for one in families for sample in one.samples).items():
            is_capped = self.max_calls and name in ("antiphon_max_calls", "antiphon_capacity_calls")
            metric.add_sample(name, dict(labels), min(value, self.max_calls or 0) if is_capped else value)
        return metric


def _join(
    samples: Iterable[tuple[str, dict[str, str], float]],
) -> dict[tuple[str, tuple[tuple[str, str], ...]], float]:
    joined: dict[tuple[str, tuple[tuple[str, str], ...]], float] = {}
    for name, labels, value in samples:
        key, join = (name, tuple(labels.items())), min if name.endswith("_created") else _JOINS.get(name)
        if key in joined:
            value = join(joined[key], value) if join else joined[key] + value
        joined[key] = value
    return joined
