"""What release c356357 offered and wrote. Later commits may add to it, and never take away."""

import json
from pathlib import Path

import pytest

from antiphon.config import load_settings
from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.specs import fetch_model
from antiphon_app.cli.main import main
from antiphon_app.replay.recording import find_journal, read_recording
from tests.release import surface
from tests.release.wire_call import hold_call

PINS = Path(__file__).parent / "c356357"
RELEASED_MODELS = {
    "asr.model": "openai/whisper-base",
    "llm.model": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "tts.voice": "en_US-ljspeech-medium",
}


def pinned(name):
    return json.loads((PINS / name).read_text("utf-8"))


def leaves(tree):
    if not isinstance(tree, dict):
        return {(): tree}
    return {(key, *below): leaf for key, inner in tree.items() for below, leaf in leaves(inner).items()}


@pytest.mark.parametrize("part", surface.PARTS, ids=lambda part: part.__name__)
def test_nothing_has_left_the_public_surface(part):
    assert set(pinned("surface.json")[part.__name__]) - set(part()) == set()


async def test_a_call_still_gets_every_event_with_every_field():
    assert set(pinned("wire.json")) - await hold_call() == set()


def test_a_config_means_what_it_did():
    now = load_settings([str(PINS / "config.toml")], environ={}).model_dump(mode="json")
    assert leaves(pinned("config.json")).items() <= leaves(now).items()


def test_a_trace_reads_as_it_did(capsys):
    trace = pinned("traces/trace.jsonl")
    assert main(["traces", str(PINS / "traces"), "--turn", f"{trace['call_id']}-1"]) == 0
    shown = capsys.readouterr().out
    assert trace["reply"] in shown and f"{trace['first_audio_ms']:.0f}" in shown


@pytest.mark.parametrize("journal", sorted(PINS.rglob("*.steps.jsonl")), ids=lambda path: path.name)
def test_a_recording_opens_whole_and_replays(journal):
    recording = read_recording(journal)
    assert 1 + len(recording.steps) + len(recording.traces) == len(journal.read_text().splitlines())
    assert main(["replay", str(journal)]) == 0


def test_a_recordings_audio_opens():
    assert abs(read_recording(find_journal(PINS / "traces", PINS)).microphone()).max() > 0.1


def test_a_model_cache_is_used_without_a_download(tmp_path):
    for name, files in pinned("model_cache.json").items():
        (tmp_path / name).mkdir()
        for file in files:
            (tmp_path / name / file).touch()
        (tmp_path / name / "antiphon.json").write_text(
            json.dumps({"kind": "", "name": name, "files": dict.fromkeys(files, 0)})
        )
    settings = load_settings(environ={}, values=RELEASED_MODELS)
    found = {fetch_model(stage, settings, ModelStore(tmp_path)).name for stage in ("asr", "llm", "tts")}
    assert found == pinned("model_cache.json").keys()


def test_replay_says_that_the_rules_have_changed_and_does_not_call_that_a_failure(tmp_path, capsys):
    journal = tmp_path / "old.steps.jsonl"
    journal.write_text(find_journal(PINS / "traces", PINS).read_text().replace('"OpenGate"', '"RunTools"'))
    assert main(["replay", str(journal)]) == 0
    assert "rules have changed" in capsys.readouterr().out
