import re

import pytest

from antiphon.settings import BudgetSettings, Settings
from antiphon.trace.budget import budget_lines
from antiphon_app.report.advice import advise
from antiphon_app.report.causes import PLAIN, SUSPECTS
from antiphon_app.report.summary import summarise
from antiphon_app.report.turns import as_turn
from tests.report.records import BOOK, record, span, spoken_turn
from tests.support.fakes import FakeAsr, FakeLlm, FakeTools, FakeTts


def advice_on(*records):
    budget = budget_lines(BudgetSettings())
    return advise(summarise(map(as_turn, records), budget), "p95", budget)


@pytest.mark.virtual
async def test_the_longest_stage_is_passed_over_when_another_is_hidden_just_behind_it():
    slow_model = FakeLlm(first_token=1.5)  # ready just before the endpointer gives up
    held = await spoken_turn(words="tell me about the", llm=slow_model)
    typed = record(tts=900)
    assert held["stages"]["endpoint"] > 2000
    assert advice_on(held, typed).stage == "tts"
    assert "then first_text holds the reply up" in advice_on(held).sentence


@pytest.mark.virtual
async def test_a_long_wait_is_put_down_to_the_endpointers_own_reason():
    advice = advice_on(await spoken_turn(words="tell me about the", tts=FakeTts(0.05)))
    assert advice.stage == "endpoint"
    assert "trailing word" in advice.cause


def test_a_frequent_overrun_outweighs_a_larger_rare_one():
    advice = advice_on(*[record(asr=350, tts=100)] * 9, record(asr=100, tts=1000))
    assert (advice.stage, advice.gain_ms) == ("asr", 200)
    assert "in 9 of 10 turns" in advice.sentence


@pytest.mark.parametrize(
    ("stage", "fields", "setting"),
    [
        ("llm", {"metrics": {"prompt_tokens": 1500, "cached_tokens": 20}}, "llm.system_prompt"),
        ("llm", {"metrics": {"prompt_tokens": 1500, "cached_tokens": 1480}}, "smaller llm.model"),
        ("llm", {"spans": [span("generation", 0, 900, thinking_ms=600)]}, "llm.extra_body"),
        ("llm", {"setup": {"turn": {"speculate": False}}}, "turn.speculate"),
        ("chunk", {}, "faster llm.model"),
        ("tts", {"spans": [span("synthesis", 0, 900, connect_ms=400)]}, "Point tts.base_url"),
        ("tts", {"spans": [span("asr", 0, 900, connect_ms=400)]}, "tts.voice"),
        ("asr", {"metrics": {"concurrent_calls": 6}}, "server.max_calls"),
        ("asr", {"metrics": {"cold_start": True}}, "Measure more turns"),
        ("queue", {"metrics": {"loop_lag_ms": 700}}, "off the loop"),
        ("endpoint", {"endpoint": {"wait_ms": 800}, "setup": {"turn": {"min_wait_ms": 800}}}, "min_wait_ms"),
        ("later", {}, "--turn slowest"),
        ("asr", {"metrics": {"machine_load": 6.5, "concurrent_calls": 1}}, "Stop its other work"),
        (
            "asr",
            {"metrics": {"machine_load": 6.5}, "setup": {"asr": {"device": "remote"}}},
            "less busy server",
        ),
        ("queue", {"spans": [span("partial", -50, 700)]}, "asr.partials"),
        ("queue", {}, "move an engine"),
        ("endpoint", {"setup": {"turn": {"eagerness": 1}}}, "max_wait_ms"),
    ],
)
def test_the_cause_comes_from_the_metrics(stage, fields, setting):
    assert setting in advice_on(record(**{stage: 1000}, fields=fields)).remedy


def test_what_quick_turns_have_too_is_not_the_cause():
    busy = {"metrics": {"concurrent_calls": 6}}
    assert "max_calls" not in advice_on(record(asr=800, fields=busy), record(asr=90, fields=busy)).remedy


def test_within_budget_it_says_so():
    assert advice_on(record(asr=100, llm=200)).sentence.startswith("No stage is over budget")


def test_every_setting_that_is_advised_exists():
    remedies = [each.remedy.format(engine=e) for each in SUSPECTS for e in ("asr", "llm", "tts")]
    for remedy in [*remedies, *(remedy for _, remedy in PLAIN.values())]:
        named = re.findall(r"(\w+)\.(\w+)", remedy)
        assert named
        assert all(hasattr(getattr(Settings(), section), key) for section, key in named), remedy


def test_failures_come_before_any_stage():
    failed = record(outcome="failed", fields={"error": "tts: it cannot be reached"})
    advice = advice_on(*[record(queue=900)] * 13, *[failed] * 3)
    assert (
        advice.stage == "failures" and "3 of 16" in advice.sentence and "cannot be reached" in advice.sentence
    )


@pytest.mark.virtual
@pytest.mark.parametrize(
    ("stage", "slow", "followed"),
    [
        ("asr", {"asr": 0.9}, {"asr": 0.15}),
        ("first_text", {"llm": 1.2}, {"llm": 0.25}),
        ("tts", {"tts": 0.9}, {"tts": 0.18}),
        ("endpoint", {"wait": 1800}, {"wait": 300}),
        ("tool", {"tool": 3}, {"tool": 1.5}),
    ],
)
async def test_following_the_advice_gains_what_it_promised(stage, slow, followed):
    async def run(wait=600, asr=0.1, llm=0.1, tts=0.1, tool=None):
        model = FakeLlm(*([[BOOK]] if tool else []), "Yes.", first_token=llm, per_token=0)
        waits = (f"turn.min_wait_ms={wait}", f"turn.max_wait_ms={wait}")
        return await spoken_turn(*waits, asr=FakeAsr(asr), llm=model, tts=FakeTts(tts), tools=FakeTools(tool))

    before, after = await run(**slow), await run(**followed)
    advice = advice_on(before)
    assert advice.stage == stage and ("book" in advice.cause) == (stage == "tool")
    assert advice.gain_ms == pytest.approx(before["first_audio_ms"] - after["first_audio_ms"], abs=32)
