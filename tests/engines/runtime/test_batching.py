import asyncio
import random

import pytest

from antiphon.engines.runtime.batching import Batcher
from antiphon.engines.runtime.job import Job, Urgency, working_on

pytestmark = pytest.mark.virtual

RUN_S, WAIT_S = 0.1, 0.01


class Doubler:
    def __init__(self, size=4):
        self.batches = []
        self.batcher = Batcher(self._run, size, WAIT_S)

    async def _run(self, items):
        self.batches.append(items)
        await asyncio.sleep(RUN_S)
        return [2 * item for item in items]

    async def ask(self, item, call, after=0.0, urgency=Urgency.WAITING):
        """The result, the time it took and the notes."""
        await asyncio.sleep(after)
        now = asyncio.get_running_loop().time
        began = now()
        with working_on(Job(lambda: urgency, f"{call}-1")) as job:
            return await self.batcher.submit(item), now() - began, job.notes


async def test_a_lone_call_never_waits_even_for_its_own_earlier_request():
    doubler = Doubler()
    answers = await asyncio.gather(doubler.ask(1, "a"), doubler.ask(2, "a", 0.05), doubler.ask(3, "b", 5))
    assert answers == [(n, pytest.approx(RUN_S), {}) for n in (2, 4, 6)]


async def test_in_company_a_batch_starts_when_it_is_full_or_has_waited_long_enough():
    doubler = Doubler(size=3)
    await doubler.ask(0, "first")
    full = await asyncio.gather(*(doubler.ask(n, n) for n in range(3)))
    short = await asyncio.gather(doubler.ask(4, "a"), doubler.ask(5, "b", WAIT_S / 2))
    assert doubler.batches == [[0], [0, 1, 2], [4, 5]]
    assert full[0][1:] == (pytest.approx(RUN_S), {"batch_size": 3, "queued_ms": 0})
    assert short[0][1] == pytest.approx(WAIT_S + RUN_S)


async def test_the_most_urgent_go_first_and_a_cancelled_request_is_left_out():
    doubler = Doubler(size=2)
    await doubler.ask(0, "first")
    running = [asyncio.create_task(doubler.ask(n, n)) for n in (1, 2)]
    urgencies = {3: Urgency.PARTIAL, 4: Urgency.WAITING, 5: Urgency.WAITING, 6: Urgency.VERDICT}
    queued = {n: asyncio.create_task(doubler.ask(n, n, 0.02, urgency)) for n, urgency in urgencies.items()}
    await asyncio.sleep(0.05)
    running[0].cancel()
    queued[4].cancel()
    await asyncio.wait(queued.values())
    assert doubler.batches[1:] == [[1, 2], [6, 5], [3]]
    assert running[1].result()[0] == 4


async def test_a_batch_that_fails_fails_its_requests_and_not_the_next():
    doubler = Doubler()
    await doubler.ask(0, "first")
    failed = await asyncio.gather(doubler.ask(None, "a"), doubler.ask(1, "b"), return_exceptions=True)
    assert [type(error) for error in failed] == [TypeError, TypeError]
    assert (await doubler.ask(1, "b"))[0] == 2


@pytest.mark.parametrize("seed", range(10))
async def test_every_request_gets_its_own_result(seed):
    chance, doubler = random.Random(seed), Doubler()
    asks = [doubler.ask(n, chance.randrange(6), chance.uniform(0, 3)) for n in range(100)]
    assert [answer[0] for answer in await asyncio.gather(*asks)] == list(range(0, 200, 2))
    assert max(map(len, doubler.batches)) == 4
