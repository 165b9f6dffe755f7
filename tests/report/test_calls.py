"""Whole calls, from the traces of a real session."""

import json
import random
import tomllib

import pytest

from antiphon.trace.budget import over_budget, overruns
from antiphon.transport.reception import Reception
from tests.report.records import eventful_call, record, save, spoken_turn, traces
from tests.viewer.records import BUDGET


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    eventful_call(folder := tmp_path_factory.mktemp("traces"), "traces.record=true")
    save(
        folder / "quiet.jsonl", [record(call_id="call_quiet", llm=200), record(call_id="call_slow", llm=1500)]
    )
    return folder


def report(capsys, *arguments):
    return json.loads(traces(capsys, *arguments, "--json")[1])


@pytest.fixture
def call_id(capsys, folder):
    return report(capsys, folder, "--calls")["calls"][0]["call_id"]


def test_calls_are_listed_worst_first_with_what_their_callers_suffered(capsys, folder):
    worst, slow, quiet = report(capsys, folder, "--calls")["calls"]
    assert (slow["call_id"], quiet["call_id"], quiet["harm_ms"], quiet["end"]) == (
        "call_slow",
        "call_quiet",
        0,
        None,
    )
    assert (worst["turns"], worst["cut_ins"], worst["failures"], worst["transport"]) == (8, 1, 1, "loopback")
    assert worst["dead_air_ms"] == pytest.approx(2500, abs=400) and worst["end"]["reason"] == "caller_hung_up"
    assert "loopback, 0.0% loss" in traces(capsys, folder, "--calls")[1]


def test_a_call_is_laid_on_one_axis(capsys, folder, call_id):
    found = report(capsys, folder, "--call", call_id)
    troubles = [(mark["turn"], mark["kind"]) for mark in found["call"]["marks"] if mark["lane"] == "trouble"]
    assert troubles == [(1, "interrupted"), (4, "dead_air"), (5, "cut_in"), (7, "failed")]
    zeros = [each["zero_ms"] for each in found["call"]["exchanges"]]
    assert (
        zeros == sorted(zeros)
        and zeros[0] == pytest.approx(200, abs=5)
        and zeros[-1] < found["call"]["length_ms"]
    )
    assert (found["cut_ins"], found["interrupted_before_heard"]) == (1, 0)
    assert found["stages"]["tool"]["took"]["p50"] == 3000
    shown = " ".join(traces(capsys, folder, "--call", call_id)[1].split())
    assert "ended because the caller hung up" in shown and "(book took 3,000 ms)" in shown


def test_a_turn_is_blamed_on_its_tool_by_name(capsys, folder, call_id):
    assert "3,000 ms waiting for the tool book" in " ".join(
        traces(capsys, folder, "--turn", f"{call_id}-3")[1].split()
    )
    failed = report(capsys, folder, "--turn", f"{call_id}-7")
    spans = {span["name"]: span for span in failed["spans"]}
    assert spans["llm"]["end_ms"] <= spans["apology"]["start_ms"]


@pytest.mark.parametrize(
    ("bound", "status"),
    [
        ("cut_ins=20%", 0),
        ("cut_ins=5%", 1),
        ("failures=0", 1),
        ("dead_air=1s", 1),
        ("dead_air=4s,wait=2s", 0),
        ("wait=100ms", 1),
        ("wait=5%", 1),
    ],
)
def test_a_check_can_bound_what_callers_suffered(capsys, folder, bound, status):
    assert traces(capsys, folder, "--check", "--percentile=50", "--bound", bound)[0] == status


def test_a_turn_is_saved_alone_and_a_call_as_a_scenario(capsys, folder, call_id, tmp_path):
    page, scenario = tmp_path / "turn.html", tmp_path / "call.toml"
    assert traces(capsys, folder, "--turn", f"{call_id}-6", "--html", page)[0] == 0
    assert "comedy" in page.read_text() and "booked" not in page.read_text()
    assert page.stat().st_size < (folder / f"recordings/{call_id}.wav").stat().st_size / 3
    assert "one call" in traces(capsys, folder, "--scenario", scenario)[2]
    assert traces(capsys, folder, "--call", call_id, "--scenario", scenario)[0] == 0
    turns = tomllib.loads(scenario.read_text())["turns"]
    assert [turn["calls"] for turn in turns[:3]] == ["none", "book", "book"] and turns[-1]["text"] == "Thanks"
    assert (tmp_path / turns[0]["recording"]).exists()


@pytest.mark.virtual
async def test_the_default_endpointer_keeps_to_the_default_budget():
    turn = await spoken_turn(words="what time is it?")
    assert turn["stages"]["endpoint"] > BUDGET["endpoint"] and turn["over_budget"] == []


def test_a_turn_that_waited_too_long_in_the_server_always_has_a_line_to_blame():
    chance = random.Random(0)
    for _ in range(2000):
        stages = {
            name: chance.choice([0, chance.uniform(0, 700)])
            for name in ("endpoint", "queue", "asr", "llm", "tool", "tts")
        }
        taken = {name: ms + chance.choice([0, 300]) for name, ms in stages.items()}
        over = over_budget(overruns(stages, taken, BUDGET))
        assert over or sum(stages.values()) <= 930.1
        assert set(over) - {"tool"} <= set(over_budget(overruns(stages, stages, BUDGET)))


def test_loss_and_jitter_are_measured_across_a_wrap_and_out_of_order():
    reception = Reception()
    for number in (0, 1, 3, 2, 4, 6, 7, 8, 9):
        reception.count((65_533 + number) % 2**16)
    for sent, arrived in ((0, 5), (0.02, 5.03), (0.04, 5.04), (0.06, 9)):
        reception.arrived(sent, arrived)
    assert (reception.loss, reception.jitter_ms) == (0.1, 10)
