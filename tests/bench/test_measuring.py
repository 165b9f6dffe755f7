"""What the caller reports of servers whose behaviour is known."""

import asyncio
import random

import pytest

from antiphon_app.bench import plots, tables
from antiphon_app.bench.figures import is_lagging, summarise_lag
from antiphon_app.bench.load import Load
from antiphon_app.bench.single import Single, running_order
from antiphon_app.bench.turns import take_turn
from antiphon_app.report.style import open_console
from antiphon_app.simulate.loudspeaker import Loudspeaker
from antiphon_app.simulate.microphone import Lag
from antiphon_app.simulate.realtime_caller import place_call
from antiphon_app.terminal.errors import CallError
from tests.bench.scripted import TARGET, Script, answer_calls, clip, quiet, sound

pytestmark = pytest.mark.virtual


@pytest.fixture
def measure(monkeypatch):
    async def run(script, said=None, turns=1, interruptions=0, turns_per_call=10, listen_s=20):
        answer_calls(monkeypatch, script if callable(script) else lambda calls, replies: script)
        single = Single([said or clip()] * turns, turns_per_call, listen_s, interruptions, "en")
        await single.run(TARGET, lambda: None)
        return single.figures()

    return run


def faults(figures):
    return {name: figures[name] for name in ("cut_ins", "unanswered", "underruns") if figures[name]}


async def test_the_wait_runs_from_the_last_sample_of_speech(measure):
    figures = await measure(Script(wait_s=0.5), turns=3)
    assert figures["first_audio_ms"] == {"p50": 500, "p95": 500, "p99": 500}
    assert (faults(figures), figures["word_error_rate"]) == ({}, 0)
    assert figures["each_turn"][2]["reply"] == "Reply item_3."


async def test_silence_at_the_start_of_a_reply_is_part_of_the_wait(measure):
    figures = await measure(Script(wait_s=0.2, reply=[quiet(0.13), 0.4, quiet(0.05), sound(1)]))
    assert (figures["first_audio_ms"]["p50"], faults(figures)) == (780, {})


async def test_a_reply_in_a_pause_is_a_cut_in_and_gives_no_wait(measure):
    figures = await measure(Script(wait_s=0.3), clip(1, 0.8, 1))
    assert (figures["first_audio_ms"]["p50"], faults(figures)) == (None, {"cut_ins": 1})


async def test_a_reply_that_is_thrown_away_unheard_is_no_cut_in(measure):
    figures = await measure(Script(wait_s=0.3, reply=[quiet(2), sound(1)], is_paced=False), clip(1, 0.8, 1))
    assert (figures["first_audio_ms"]["p50"], faults(figures)) == (2300, {})


@pytest.mark.parametrize("script", [Script(wait_s=None), Script(reply=[quiet(2)]), Script(wait_s=10.5)])
async def test_no_audible_reply_in_time_is_unanswered(measure, script):
    figures = await measure(script)
    assert (figures["first_audio_ms"]["p50"], faults(figures)) == (None, {"unanswered": 1})


async def test_each_gap_is_an_underrun_but_a_pause_in_the_audio_is_not(measure):
    figures = await measure(Script(reply=[sound(1), 0.03, sound(1), quiet(0.7), sound(1), 0.25, sound(1)]))
    assert (figures["underruns"], figures["underrun_ms"], figures["stuttered"]) == (2, 280, 1)


async def test_a_reply_that_never_goes_on_has_run_dry(measure):
    figures = await measure(Script(reply=[sound(1), 100]), listen_s=4)
    assert (figures["underruns"], figures["underrun_ms"]) == (1, pytest.approx(3000, abs=101))


@pytest.mark.parametrize("is_paced", [True, False])
async def test_barge_in_is_timed_from_the_first_sample_of_speech(measure, is_paced):
    reply = [sound(0.6), quiet(1.5), sound(5)]  # it is spoken over while it happens to be silent
    figures = await measure(Script(reply=reply, stop_s=0.36, is_paced=is_paced), interruptions=3)
    assert figures["barge_in"] == {"stopped": 3, "ignored": 0, "stop_ms": {"p50": 360, "p95": 360}}
    assert (figures["turns"], faults(figures)) == (1, {})


@pytest.mark.parametrize(("reply_s", "ignored"), [(6, 1), (1.2, 0)])
async def test_a_reply_that_plays_on_ignored_the_caller_unless_it_was_ending(measure, reply_s, ignored):
    figures = await measure(Script(reply=[sound(reply_s)], stop_s=None), interruptions=1)
    assert (figures["barge_in"]["stopped"], figures["barge_in"]["ignored"]) == (0, ignored)


async def test_the_server_is_told_how_much_was_heard_in_stock_events_only(monkeypatch):
    sockets = answer_calls(monkeypatch, lambda *_: Script(reply=[sound(9)], is_paced=False))
    async with place_call(TARGET, Lag()) as call:
        await take_turn(call, clip(), 1, listen_s=2)
        played_s = call.now() - call.loudspeaker.replies[0].heard_at
        await call.stop_reply()
    update, truncate = sockets[0].received
    assert (update["type"], truncate["type"]) == ("session.update", "conversation.item.truncate")
    assert truncate["audio_end_ms"] == pytest.approx(1000 * played_s, abs=1)


async def test_a_call_that_slows_down_shows_by_turn_number(measure):
    figures = await measure(lambda _, replies: Script((5 + replies) / 10), turns=6, turns_per_call=3)
    rows = [(row["turn"], row["turns"], row["p50_over_first"]) for row in figures["by_turn"]]
    assert rows == [(1, 2, 1), (2, 2, 1.2), (3, 2, 1.4)]


@pytest.mark.parametrize("ending", ["hung up", "not a Realtime event"])
async def test_a_broken_call_loses_its_turn_and_the_next_is_dialled(monkeypatch, ending):
    sockets = answer_calls(monkeypatch, lambda *_: Script())
    single = Single([clip()] * 2, 10, 20, 0, "en")
    running = asyncio.create_task(single.run(TARGET, lambda: None))
    await asyncio.sleep(1.5)
    await sockets[0].close() if ending == "hung up" else sockets[0].emit(7)
    await running
    figures = single.figures()
    assert (len(sockets), faults(figures), figures["word_error_rate"]) == (2, {"unanswered": 1}, 0.5)
    assert [ending in error for error in figures["errors"]] == [True]


async def test_a_caller_that_is_held_up_says_so(monkeypatch):
    answer_calls(monkeypatch, lambda *_: Script())
    lag, loop = Lag(), asyncio.get_running_loop()
    async with place_call(TARGET, lag):
        await asyncio.sleep(1)
        assert not is_lagging({"caller_lag_ms": summarise_lag(lag)})
        for _ in range(5):
            await asyncio.sleep(0.1)
            loop._now += 0.1
    assert is_lagging({"caller_lag_ms": summarise_lag(lag)})


async def test_load_finds_the_step_at_which_the_wait_bends(monkeypatch, tmp_path, capsys):
    def script(calls, replies):
        if calls > 5:
            raise CallError("busy")
        return Script(wait_s=0.5 if calls <= 3 else 0.8)

    answer_calls(monkeypatch, script)
    load = Load([clip(0.6)], [1, 3, 6], seconds=14)
    await load.run(TARGET, lambda: None)
    figures = load.figures()
    steps = [(step["calls"], step["refused"], step["first_audio_ms"]["p50"]) for step in figures["steps"]]
    assert steps == [(1, 0, 500), (3, 0, 500), (6, 1, 800)]
    assert figures["held_calls"] == 3
    assert figures["steps"][2]["barge_in"]["stop_ms"]["p50"] == 300
    open_console().print(*tables.show_load(figures))
    assert "Bends at 6: p95 is 1.6 times the first step's; calls were refused" in capsys.readouterr().out
    plots.save_plot(plots.draw_load, figures, str(tmp_path / "load.svg"))
    assert "bends at 6 calls" in (tmp_path / "load.svg").read_text()


async def test_a_run_with_nothing_answered_can_still_be_shown(measure, tmp_path, capsys):
    figures = await measure(Script(wait_s=None))
    figures["errors"] = {"[red]\x1b[2Jbad": 1}
    open_console().print(*tables.show_single(figures))
    shown = capsys.readouterr().out
    assert "1 of 1 turn (100%)" in shown and "[red] [2Jbad" in shown
    for draw, drawn in (
        (plots.draw_single, figures),
        (plots.draw_sweep, {"sweep": [{"eagerness": 1, **figures}]}),
    ):
        plots.save_plot(draw, drawn, str(tmp_path / "plot.svg"))
        assert "1 unanswered" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize("seed", range(10))
def test_whatever_the_arrivals_audio_and_gaps_add_up_to_the_time_taken(seed):
    chance, speaker, now, sent_s = random.Random(seed), Loudspeaker(), 5.0, 0
    for _ in range(50):
        seconds = chance.randrange(1, 3000) / 24_000
        speaker.play("reply", sound(seconds), now)
        now, sent_s = now + chance.uniform(0, 0.13), sent_s + seconds
    [reply] = speaker.replies
    assert (reply.heard_at, reply.played_s) == (5, pytest.approx(sent_s))
    assert reply.ends_at - 5 == pytest.approx(sent_s + sum(reply.gaps), abs=0.003)


def test_over_enough_passes_every_recording_has_every_place_in_a_call():
    order = running_order("abcd", 16)
    assert [sorted(order[place::4]) for place in range(4)] == [list("abcd")] * 4
