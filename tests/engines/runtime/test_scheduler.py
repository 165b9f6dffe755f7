import asyncio
import os
import threading
from contextlib import closing

import numpy as np
import pytest

from antiphon.call.session import Session
from antiphon.config import load_settings
from antiphon.engines.loader import OwnEngines, open_engines
from antiphon.engines.protocols import Speech
from antiphon.engines.runtime.job import Job, Urgency, working_on
from antiphon.engines.runtime.scheduler import NOTICED_WAIT_S, Scheduler, cpu_quota
from antiphon.events import ReplyAudio
from antiphon_app.simulate.caller import LoopbackCaller
from tests.support.fakes import FakeAsr


async def submit(scheduler, work, urgency=Urgency.NORMAL, cores=1, request_id=None):
    with working_on(Job(lambda: urgency, request_id)):
        task = asyncio.create_task(scheduler.run(work, cores))
    await asyncio.sleep(0)
    return task


async def test_the_most_urgent_step_runs_first():
    order, gate = [], threading.Event()
    with closing(Scheduler(1)) as scheduler:
        tasks = [await submit(scheduler, gate.wait)]
        tasks += [await submit(scheduler, lambda u=u: order.append(u), u) for u in reversed(Urgency)]
        gate.set()
        await asyncio.gather(*tasks)
    assert order == list(Urgency)


@pytest.mark.parametrize("unhurried", [Urgency.PARTIAL, Urgency.BACKGROUND])
async def test_work_that_nobody_waits_for_leaves_a_core_free(scheduler, unhurried):
    order, gate = [], threading.Event()
    first = await submit(scheduler, gate.wait, unhurried)
    second = await submit(scheduler, lambda: order.append("partial"), unhurried)
    await (await submit(scheduler, lambda: order.append("final"), Urgency.WAITING))
    assert order == ["final"]
    gate.set()
    await asyncio.gather(first, second)


async def test_a_call_that_has_had_the_cores_gives_way_even_to_less_urgent_work(monkeypatch):
    monkeypatch.setattr("antiphon.engines.runtime.scheduler.GREEDY_S", 1e-9)
    order, gate = [], threading.Event()
    with closing(Scheduler(1)) as scheduler:
        tasks = [await submit(scheduler, gate.wait, request_id="greedy-1")]
        for name, urgency in (("greedy", Urgency.WAITING), ("modest", Urgency.NORMAL)):
            tasks.append(await submit(scheduler, lambda n=name: order.append(n), urgency, 1, f"{name}-1"))
        gate.set()
        await asyncio.gather(*tasks)
    assert order == ["modest", "greedy"]


async def test_a_step_that_needs_every_core_is_not_overtaken(scheduler):
    order, gate = [], threading.Event()
    tasks = [await submit(scheduler, gate.wait)]
    tasks.append(await submit(scheduler, lambda: order.append("wide"), cores=2))
    tasks.append(await submit(scheduler, lambda: order.append("narrow")))
    gate.set()
    await asyncio.gather(*tasks)
    assert order == ["wide", "narrow"]


async def test_cancelling_drops_a_queued_step_and_outlasts_a_running_one():
    ran, gate = [], threading.Event()
    with closing(Scheduler(1)) as scheduler:
        running, queued = await submit(scheduler, gate.wait), await submit(scheduler, lambda: ran.append(1))
        running.cancel()
        queued.cancel()
        await asyncio.wait([queued])
        assert not running.done()
        gate.set()
        await asyncio.wait([running])
        assert await scheduler.run(lambda: "next") == "next"
    assert running.cancelled() and not ran


@pytest.mark.parametrize(
    ("waiting", "urgency", "is_load"),
    [("b-1", Urgency.WAITING, True), ("a-2", Urgency.WAITING, False), ("b-1", Urgency.PARTIAL, False)],
)
async def test_load_is_a_caller_waiting_behind_another_calls_work(waiting, urgency, is_load):
    gate = threading.Event()
    with closing(Scheduler(1)) as scheduler:
        tasks = [await submit(scheduler, gate.wait, request_id="a-1")]
        assert not scheduler.is_loaded()
        tasks.append(await submit(scheduler, int, urgency, request_id=waiting))
        await asyncio.sleep(2 * NOTICED_WAIT_S)
        assert scheduler.is_loaded() == is_load
        gate.set()
        await asyncio.gather(*tasks)


async def test_each_step_that_ends_is_a_sign_of_life_for_those_that_queue():
    gates = [threading.Event(), threading.Event()]
    with closing(Scheduler(1)) as scheduler:
        tasks = [await submit(scheduler, gate.wait) for gate in gates]
        with working_on(Job()) as job:
            tasks.append(asyncio.create_task(scheduler.run(int)))
        await asyncio.sleep(0)
        queued_at = asyncio.get_running_loop().time()
        gates[0].set()
        await tasks[0]
        assert job.alive_at >= queued_at
        gates[1].set()
        await asyncio.gather(*tasks)


async def test_a_steps_exception_reaches_its_caller(scheduler):
    with pytest.raises(ZeroDivisionError):
        await scheduler.run(lambda: 1 / 0)


@pytest.mark.parametrize(("limit", "cores"), [("200000 100000", 2), ("50000 100000", 1), ("max 100000", 64)])
def test_the_core_count_follows_a_containers_quota(limit, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu.max").write_text(limit)
    assert cpu_quota(tmp_path) == cores


async def test_a_first_chunk_is_voiced_before_the_model_writes_its_next_token(scheduler):
    steps = []

    class Writer:
        async def stream(self, messages, tools=()):
            for token in ["Here it is then,", " and", " more."]:
                await scheduler.run(lambda token=token: steps.append(token), cores=2)
                yield token

    class Voice:
        async def stream(self, text, context=""):
            await scheduler.run(lambda: steps.append("voice"))
            yield Speech(np.full(2400, 0.1, np.float32), 24_000)

    settings = load_settings(overrides=["turn.model=", "faults.apology="], environ={})
    async with open_engines(settings, OwnEngines(FakeAsr(), Writer(), Voice())) as engines:
        steps.clear()
        caller = LoopbackCaller(lambda transport: Session(engines, settings, transport))
        async with caller.calling(microphone=False):
            caller.session.reply()
            await caller.until(lambda: caller.seen(ReplyAudio))
    assert steps[:2] == ["Here it is then,", "voice"]
