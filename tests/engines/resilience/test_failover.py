"""Deadlines, retries, fallbacks and breakers, in virtual time."""

import asyncio
import random
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from types import SimpleNamespace

import pytest

from antiphon.audio.pcm import LISTEN_RATE, silence
from antiphon.config import load_settings
from antiphon.engines.capabilities import Capabilities, VoiceTraits, embedded
from antiphon.engines.loader import LoadedEngine, failover_for
from antiphon.engines.remote.http import RefusalError
from antiphon.engines.resilience.resilient import ResilientAsr, ResilientLlm, ResilientTts
from antiphon.engines.runtime.job import Job, Voicing, current_job, still_working, working_on
from antiphon.engines.runtime.opening import Opened
from antiphon.engines.specs import EngineSpec
from antiphon.errors import ContextOverflowError, EngineError
from tests.support.caller import call
from tests.support.fakes import FakeAsr, FakeLlm

pytestmark = pytest.mark.virtual

STALL = 1e6


def down():
    return EngineError("tts: it is down; check tts.base_url")


class Scripted:
    """Plays a script for each request, the last for ever: numbers are pauses, and errors are raised."""

    def __init__(self, *scripts):
        self.scripts = list(scripts)
        self.asked, self.voicings = [], []
        self.running = 0

    async def stream(self, request, _=()):
        self.asked.append(request)
        self.voicings.append(current_job().voicing)
        self.running += 1
        try:
            for step in self.scripts.pop(0) if len(self.scripts) > 1 else self.scripts[0]:
                if isinstance(step, str):
                    yield step
                elif isinstance(step, BaseException):
                    raise step
                elif callable(step):
                    step()
                else:
                    await asyncio.sleep(step)
        finally:
            self.running -= 1


@asynccontextmanager
async def wrapped(stage, *engines, own=False, **options):
    settings, names = load_settings(environ={}), [stage, f"fallback.{stage}"]
    declared = [embedded(voice=getattr(engine, "traits", VoiceTraits()), prefills=True) for engine in engines]
    if own:
        declared[0] = Capabilities.declared_by(stage, engines[0])
    loaded = [
        LoadedEngine(EngineSpec(stage, names[n], settings), Opened(engine, None, "cpu", declared[n]))
        for n, engine in enumerate(engines)
    ]
    async with AsyncExitStack() as stack:
        kind = {"asr": ResilientAsr, "llm": ResilientLlm, "tts": ResilientTts}[stage]
        yield kind(failover_for(loaded, SimpleNamespace(stack=stack)), **options)


async def ask(engine, reply=None, **fields):
    now = asyncio.get_running_loop().time
    answer, began = SimpleNamespace(pieces=[], error=None), now()
    with working_on(Job(request_id=reply, **fields)) as job:
        try:
            async for piece in engine.stream("Hi"):
                answer.pieces.append(piece)
        except EngineError as error:
            answer.error = error
    answer.notes, answer.seconds = job.notes, now() - began
    return answer


async def test_a_sound_engine_is_not_delayed_and_leaves_no_note():
    async with wrapped("llm", Scripted([0.2, "a", 0.1, "b"]), spare := Scripted(["x"])) as llm:
        answer = await ask(llm)
    assert (answer.pieces, answer.seconds, answer.notes) == (["a", "b"], pytest.approx(0.3), {})
    assert not spare.asked


@pytest.mark.parametrize("script", [[STALL], ["a", STALL]])
async def test_silence_ends_at_the_deadline_and_stops_the_work(script):
    async with wrapped("llm", engine := Scripted(script)) as llm:
        answer = await ask(llm)
        await asyncio.sleep(0.01)
    assert "raise faults.llm_deadline_s" in str(answer.error)
    assert (answer.seconds, len(engine.asked), engine.running) == (pytest.approx(10), 1, 0)


async def test_the_deadline_is_for_each_silence_and_does_not_run_while_the_reader_rests():
    async with wrapped("llm", Scripted(["a", 4] * 10)) as llm:
        assert len((await ask(llm)).pieces) == 10
        assert len([await asyncio.sleep(60) async for _ in llm.stream("Hi")]) == 10


async def test_signs_of_life_put_the_deadline_off_but_not_for_ever():
    thinking = [5, still_working]
    async with wrapped("llm", Scripted([*thinking * 5, "a"], thinking * 100)) as llm:
        assert (await ask(llm)).pieces == ["a"]
        endless = await ask(llm)
    assert endless.error and endless.seconds == pytest.approx(40)


async def test_a_long_turn_gets_longer():
    async with wrapped("asr", FakeAsr(delay=20)) as asr:
        assert (await asr.transcribe(silence(60 * LISTEN_RATE))).text == ""
        with pytest.raises(EngineError, match=r"faults\.asr_deadline_s"):
            await asr.transcribe(silence(LISTEN_RATE))


async def test_a_quick_failure_is_retried_once_and_noted():
    async with wrapped("tts", engine := Scripted([down()], ["a"], [down()])) as tts:
        answer = await ask(tts)
        assert (answer.pieces, answer.notes) == (["a"], {"retried": str(down())})
        assert (await ask(tts)).error
    assert len(engine.asked) == 4


@pytest.mark.parametrize(
    "script",
    [["a", down()], [ContextOverflowError("too long")]],
    ids=["something is out", "the conversation must shorten its prompt"],
)
async def test_what_cannot_be_asked_again_goes_to_no_other_engine(script):
    async with wrapped("llm", engine := Scripted(script), spare := Scripted(["x"])) as llm:
        assert (await ask(llm)).error is script[-1]
    assert (len(engine.asked), spare.asked) == (1, [])


async def test_one_bad_request_does_not_take_the_engine_from_other_calls():
    engine = Scripted([RefusalError("llm: bad tool", "", 400)], ["a"])
    async with wrapped("llm", engine, Scripted(["x"])) as llm:
        assert [(await ask(llm)).pieces for _ in range(2)] == [["x"], ["a"]]


@pytest.mark.parametrize("bug", [KeyError("secret"), asyncio.CancelledError()])
async def test_a_bug_in_an_engine_is_an_engine_error(bug):
    async with wrapped("tts", Scripted([bug])) as tts:
        message = str((await ask(tts)).error)
    assert message.startswith("tts: ") and "secret" not in message


async def test_only_the_first_caller_waits_for_a_stalled_engine_and_a_probe_brings_it_back():
    async with wrapped("llm", engine := Scripted([STALL]), Scripted(["x"])) as llm:
        first, *later = [await asyncio.sleep(3, await ask(llm)) for _ in range(20)]
        assert (first.pieces, first.seconds) == (["x"], pytest.approx(10))
        assert all(answer.seconds == 0 and "gave nothing" in answer.notes["fallback"] for answer in later)
        assert engine.asked.count("Hi") == 1 < len(engine.asked)
        engine.scripts = [["a"]]
        await asyncio.sleep(75)
        answer = await ask(llm)
    assert (answer.pieces, answer.notes) == (["a"], {})


async def test_when_both_fail_the_error_names_each_ones_settings_and_the_next_request_still_tries():
    async with wrapped("tts", engine := Scripted([down()]), Scripted([down()])) as tts:
        message = str((await ask(tts)).error)
        engine.scripts = [["a"]]
        assert (await ask(tts)).pieces == ["a"]
    assert message == f"{down()}. Then fallback.tts: it is down; check fallback.tts.base_url"


async def test_a_users_own_model_is_asked_once_for_each_reply_and_never_probed():
    async with wrapped("llm", engine := Scripted([down()], ["a"]), Scripted(["x"]), own=True) as llm:
        assert (await ask(llm)).pieces == ["x"]
        await asyncio.sleep(300)
        assert (await ask(llm)).pieces == ["a"]
    assert engine.asked == ["Hi", "Hi"]


async def test_under_load_the_next_reply_has_the_lighter_voice_and_each_reply_keeps_its_own():
    loaded = False
    async with wrapped("tts", Scripted(["rich"]), Scripted(["light"]), is_loaded=lambda: loaded) as tts:
        heard = []
        for loaded, reply in [(False, "c-1"), (True, "c-1"), (True, "c-2"), (False, "c-2"), (False, "c-3")]:  # noqa: B007
            answer = await ask(tts, reply)
            heard.append((*answer.pieces, answer.notes.get("fallback")))
    assert heard == [("rich", None)] * 2 + [("light", "load")] * 2 + [("rich", None)]


async def test_a_reply_that_fell_back_does_not_change_voice_again():
    async with wrapped("tts", Scripted([STALL], ["rich"]), Scripted(["light"])) as tts:
        await ask(tts, "c-1")
        await asyncio.sleep(20)
        assert [(await ask(tts, reply)).pieces for reply in ("c-1", "c-2")] == [["light"], ["rich"]]


async def test_the_lighter_voice_is_not_asked_for_a_speaker_that_it_lacks():
    rich, light = Scripted([down()]), Scripted(["light"])
    rich.traits, light.traits = VoiceTraits(voices=frozenset({"ada"})), VoiceTraits(changes_speed=True)
    async with wrapped("tts", rich, light) as tts:
        await ask(tts, voicing=Voicing("ada", 1.5))
        assert tts.capabilities.voice is rich.traits
    assert (rich.voicings[0], light.voicings) == (Voicing("ada", 1.5), [Voicing(None, 1.5)])


async def test_the_wrapper_offers_what_the_model_does():
    engine, read = Scripted(["a"]), []
    engine.prefill = lambda *given: asyncio.sleep(0, read.append(given))
    async with wrapped("llm", engine) as llm:
        await llm.prefill(["so far"], ["tool"])
        assert llm.capabilities.prefills
    assert read == [(["so far"], ["tool"])]


@pytest.mark.parametrize("seed", range(20))
async def test_whatever_fails_an_answer_is_one_attempts_own_and_nothing_is_left_running(seed):
    chance = random.Random(seed)

    def script(name):
        steps = [f"{name}:{n}" for n in range(3)]
        steps.insert(chance.randrange(4), chance.choice([0, 0, 1, STALL, down(), ValueError()]))
        return steps

    async def listen(tts, reply):
        await asyncio.sleep(chance.uniform(0, 100))
        pieces, patience = [], chance.choice([0.05, 0.5, 20])
        with working_on(Job(request_id=reply)):
            try:
                async with asyncio.timeout(patience), aclosing(tts.stream("Hi")) as stream:
                    async for piece in stream:
                        pieces.append(piece)
                assert len(pieces) == 3
            except TimeoutError:
                assert patience < 20
            except EngineError:
                pass
        assert pieces == [f"{pieces[0].partition(':')[0]}:{n}" for n in range(len(pieces))]

    engines = [Scripted(*(script(f"{name}{n}") for n in range(200))) for name in "ab"]
    async with wrapped("tts", *engines, is_loaded=lambda: chance.random() < 0.2) as tts:
        await asyncio.gather(*(listen(tts, f"c-{n % 7}") for n in range(40)))
    await asyncio.sleep(0.01)
    assert [engine.running for engine in engines] == [0, 0]
    assert len(asyncio.all_tasks()) == 1


async def test_a_model_that_stalls_fails_one_turn_and_the_next_works():
    model = FakeLlm("Fine.", first_token=STALL)
    async with wrapped("llm", model) as llm, call(llm=llm) as caller:
        await caller.say("what time is it")
        await caller.settle()
        model.first_token = 0.1
        await caller.say("are you there")
        await caller.settle()
    assert caller.outcomes == ["failed", "completed"]
    assert "faults.llm_deadline_s" in caller.traces[0]["error"]
    assert (caller.traces[1]["reply"], model.running) == ("Fine.", 0)


async def test_the_trace_says_that_the_fallback_answered_and_why():
    async with (
        wrapped("llm", Scripted([STALL]), FakeLlm("Fine.")) as llm,
        call("faults.llm_deadline_s=30", llm=llm) as caller,
    ):
        await caller.say("what time is it")
        await caller.settle()
    (trace,) = caller.traces
    (notes,) = [span["notes"] for span in trace["spans"] if span["name"] == "generation"]
    assert trace["reply"] == "Fine." and "gave nothing" in notes["fallback"]
    assert trace["stages"]["llm"] > 9000
