"""What a call leaves behind: its records, and its recording."""

import asyncio
import json
import os
import re
import time
import wave
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from structlog.testing import capture_logs

from antiphon import events
from antiphon.audio.pcm import from_pcm16
from antiphon.call.session import Session
from antiphon.errors import AntiphonError, EngineError
from antiphon.settings import TraceSettings
from antiphon.trace.store import TraceStore
from antiphon_app.cli.main import main
from antiphon_app.replay.recording import find_journal, read_recording
from antiphon_app.replay.rerun import redecide, rehear, side_by_side
from tests.support.caller import PAUSES_AND_REPORTS, call, scripted_engines, settings_with
from tests.support.fakes import FakeLlm, FakeTurnModel

pytestmark = pytest.mark.virtual

STORY = "This is one sentence of a story. " * 6


def lines_in(folder):
    return [
        json.loads(line) for path in sorted(folder.glob("*.jsonl")) for line in path.read_text().splitlines()
    ]


async def test_every_kind_of_turn_gets_exactly_one_record_with_the_same_fields(tmp_path):
    llm = FakeLlm("Noon.", STORY, [EngineError("down")], [EngineError("still down")], "Fine.")
    with closing(TraceStore(TraceSettings(dir=tmp_path))) as store:
        async with call(llm=llm, traces=store) as caller:
            await caller.say("What time is it?")
            await caller.settle()
            caller.type("A story")
            await caller.hear_reply_for(1)
            caller.session.cancel()
            caller.type("Fail")
            await caller.settle()
            await caller.say("", 0.5)
            await caller.settle()
            caller.session.configure(replace(caller.session.options, detects_turns=False))
            await caller.say("Who won?")
            caller.session.commit()
            caller.session.reply()
    records = lines_in(tmp_path)
    assert [(record["turn"], record["source"], record["outcome"]) for record in records] == [
        (1, "voice", "completed"),
        (2, "request", "cancelled"),
        (3, "request", "failed"),
        (4, "voice", "empty"),
        (5, "commit", "hung_up"),
    ]
    assert len({(*record, *record["metrics"]) for record in records}) == 1
    assert [record["first_audio_ms"] is None for record in records] == [False, False, True, True, True]
    assert [record["metrics"]["cold_start"] for record in records] == [True] + [False] * 4
    assert records[2]["metrics"]["llm_first_token_ms"] is None


async def test_the_metrics_match_the_delays_that_were_injected():
    async with call("turn.learn=false", llm=FakeLlm(STORY), turn_model=FakeTurnModel(0.9)) as caller:
        await caller.say("Tell me the")
        await asyncio.sleep(0.5)
        await caller.say("long story.")
        await caller.hear_reply_for(2)
        await caller.say("Stop.")
        await caller.settle()
    trace = caller.traces[0]
    expected = {
        "final_transcript_ms": 260,
        "llm_first_token_ms": 150,
        "llm_tokens_per_s": 50,
        "tts_first_packet_ms": 180,
        "barge_in_stop_ms": 115,
        "cancel_to_released_ms": 0,
        "first_partial_ms": 750 + 260,
    }
    assert {name: trace["metrics"][name] for name in expected} == pytest.approx(expected, abs=30)
    assert (trace["metrics"]["drafts_discarded"], trace["metrics"]["underruns"]) == (1, 0)
    assert trace["metrics"]["wasted_ms"] > 300
    assert trace["first_audio_ms"] < 930 and trace["over_budget"] == []
    assert {"speech", "playback", "generation", "synthesis"} <= {span["name"] for span in trace["spans"]}


@pytest.mark.parametrize("speculate", [True, False])
async def test_a_gate_that_waits_for_the_transcript_blames_the_recogniser(speculate):
    async with call(f"turn.speculate={speculate}") as caller:
        caller.asr.delay = 1
        await caller.say("What time is it?")
        await caller.settle()
    stages = caller.traces[0]["stages"]
    assert stages["asr"] == pytest.approx(1000)
    assert stages["endpoint"] < 350


async def test_a_slow_voice_is_traced_as_underruns():
    async with call(llm=FakeLlm("One. Two. Three.")) as caller:
        caller.tts.delay = 0.5
        caller.type("Count")
        await caller.settle()
    metrics = caller.traces[0]["metrics"]
    assert (metrics["underruns"], metrics["lowest_buffer_ms"]) == (2, 0)
    assert metrics["underrun_ms"] == pytest.approx(1000 * sum(caller.gaps), abs=1)


@pytest.mark.parametrize("reports", [False, True])
async def test_network_and_client_playback_are_their_own_stages(reports):
    buffering_s = 0.04 if reports else 0
    async with call() as caller:
        caller.delay_packets(lambda: 0.075)
        caller.transport.round_trip = 0.15
        if reports:
            caller.transport.capabilities = PAUSES_AND_REPORTS
        await asyncio.sleep(3)
        end = await caller.say("What time is it?")
        await caller.hear_reply_for(0.075 + buffering_s + 0.1 + 0.075)
        if reports:
            caller.session.report_playback(caller.playing, 100, 0)
        await caller.settle()
    (trace,) = caller.traces
    assert trace["first_audio_source"] == ("reported" if reports else "estimated")
    assert trace["stages"]["network"] == pytest.approx(150)
    assert trace["stages"]["playout"] == pytest.approx(buffering_s * 1000, abs=6)
    assert trace["first_audio_ms"] == pytest.approx((caller.audible()[0] + buffering_s - end) * 1000, abs=20)


async def test_a_client_that_can_pause_resumes_from_where_it_says_it_stopped():
    async with call(llm=FakeLlm("One two six ten red big cat dog.")) as caller:
        caller.tts.timings = True
        caller.transport.capabilities = PAUSES_AND_REPORTS
        caller.type("Count")
        await caller.hear_reply_for(1.5)
        sound = asyncio.create_task(caller.say("Mm-hm."))
        await caller.until(events.ReplyPaused)
        caller.session.report_playback(caller.playing, 1000, 0)
        await sound
        await caller.settle()
    resumed = caller.time_of(events.ReplyResumed)
    rest = sum(len(e.samples) for at, e in caller.log if at >= resumed and isinstance(e, events.ReplyAudio))
    assert caller.seen(events.ReplyHeard)[0].text == "One two six"
    assert rest == 5 * 7200
    assert caller.traces[0]["reply"] == "One two six ten red big cat dog."


@pytest.mark.parametrize("keeps_text", [True, False])
async def test_sounds_that_did_not_interrupt_are_in_the_replys_trace(tmp_path, keeps_text):
    with closing(TraceStore(TraceSettings(dir=tmp_path, text=keeps_text))) as store:
        async with call(llm=FakeLlm(STORY, "Noon."), traces=store) as caller:
            await caller.say("Tell me a story.")
            await caller.hear_reply_for(2)
            for sound in ("Mm-hm.", "", "What time is it?"):
                await caller.say(sound, 0.5)
                await asyncio.sleep(1.5)
            await caller.settle()
    [stored] = (file.read_text() for file in tmp_path.glob("*.jsonl"))
    first, second = map(json.loads, stored.splitlines())
    assert [first["ignored"], second["ignored"]] == ([["Mm-hm.", ""], []] if keeps_text else [None, None])
    lengths = [span["end_ms"] - span["start_ms"] for span in first["spans"] if span["name"] == "ignored"]
    assert lengths == pytest.approx([500, 500], abs=60)
    assert ("Mm-hm" in stored) == keeps_text


async def record_a_call(folder):
    with closing(TraceStore(TraceSettings(dir=folder))) as store:
        async with call("traces.record=true", llm=FakeLlm(STORY, "Noon."), traces=store) as caller:
            await caller.say("Tell me a story.")
            await caller.hear_reply_for(2)
            await caller.say("Okay.")
            await asyncio.sleep(2)
            await caller.say("What time is it?")
            await caller.settle()
    return caller


async def test_a_recording_holds_both_sides_and_its_gap_is_the_traced_wait(tmp_path):
    caller = await record_a_call(tmp_path)
    trace = caller.traces[0]
    with wave.open(str(tmp_path / trace["recording"]["file"])) as file:
        user, assistant = from_pcm16(file.readframes(file.getnframes())).reshape(-1, 2).T
    said = caller.asr.voice("Tell me a story.", 1)
    assert np.allclose(user[: len(said)], said, atol=0.003)
    first_audio = np.flatnonzero(np.abs(assistant) > 0.01)[0]
    speech_end = np.flatnonzero(np.abs(user[:first_audio]) > 0.01)[-1]
    assert trace["first_audio_ms"] == pytest.approx((first_audio - speech_end) / 24, abs=20)
    assert trace["recording"]["zero_ms"] == pytest.approx(speech_end / 24, abs=20)


async def test_replay_makes_the_same_decisions_and_notices_one_that_differs(tmp_path, capsys):
    caller = await record_a_call(tmp_path)
    journal = find_journal(None, tmp_path)
    journal.write_text("\ufeff" + journal.read_text().replace("\n", "\r\n\r\n"), "utf-8", newline="")
    steps = list(redecide(read_recording(journal)))
    assert len(steps) > 10 and all(step.is_same for step in steps)
    assert main(["replay", caller.session.id, "--set", f"traces.dir={tmp_path}"]) == 0
    journal.write_text(journal.read_text("utf-8").replace('"Okay."', '"Not that."'), "utf-8")
    assert main(["replay", str(tmp_path)]) == 1
    assert "recorded: EndUtterance, ResumeReply" in capsys.readouterr().out
    journal.write_text('{"version": 2}\n')
    with pytest.raises(AntiphonError, match="version 2"):
        read_recording(journal)


async def test_the_audio_can_be_run_again_under_other_settings(tmp_path):
    first = await record_a_call(tmp_path)
    recording = read_recording(find_journal(None, tmp_path))
    with closing(TraceStore(TraceSettings(dir=tmp_path / "again"))) as store:
        patient = settings_with("traces.record=true", "turn.min_wait_ms=1200")
        async with scripted_engines(patient, first.asr, FakeLlm(STORY), first.tts) as engines:
            again = await rehear(lambda line: Session(engines, patient, line, store), recording.microphone())
    pairs = list(side_by_side(recording.traces, again))
    assert [(before["transcript"] == after["transcript"]) for before, after in pairs] == [True, True]
    assert all(after["first_audio_ms"] > before["first_audio_ms"] + 300 for before, after in pairs)


async def test_audio_is_stored_only_on_request_and_text_can_be_kept_out(tmp_path):
    with closing(TraceStore(TraceSettings(dir=tmp_path, text=False))) as store:
        async with call(traces=store) as caller:
            await caller.say("What time is it?")
            await caller.settle()
    turns, calls = sorted(path for path in tmp_path.rglob("*") if path.is_file())
    assert calls.parent.name == "calls" and not re.search("noon|What", turns.read_text() + calls.read_text())


def test_two_servers_rotate_their_own_files_and_delete_only_expired_ones(tmp_path):
    expired, foreign = tmp_path / "20200101-000000-abcdef.jsonl", tmp_path / "sample.jsonl"
    for path in (expired, foreign):
        path.touch()
        os.utime(path, (0, time.time() - 31 * 86_400))
    stores = [TraceStore(TraceSettings(dir=tmp_path, file_mb=0.0001)) for _ in range(2)]
    for turn in range(40):
        stores[turn % 2].write({"turn": turn})
    for store in stores:
        store.close()
    assert sorted(record["turn"] for record in lines_in(tmp_path)) == list(range(40))
    assert foreign.exists() and not expired.exists()
    assert len(list(tmp_path.iterdir())) > 4


async def test_an_unwritable_folder_warns_once_and_the_call_goes_on(tmp_path):
    (tmp_path / "file").touch()
    with (
        capture_logs() as logs,
        closing(TraceStore(TraceSettings(dir=tmp_path / "file" / "traces"))) as store,
    ):
        async with call("traces.record=true", traces=store) as caller:
            for _ in range(2):
                caller.type("Hello")
                await caller.settle()
    assert caller.outcomes == ["completed"] * 2
    assert [entry["log_level"] for entry in logs if "traces.dir" in entry["event"]] == ["warning"]
