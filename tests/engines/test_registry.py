"""An engine is a module and a line in the registry, and says itself what it can do."""

import subprocess
import sys

import numpy as np
import pytest

from antiphon import Assistant, Speech, events
from antiphon.config import load_settings
from antiphon.engines.capabilities import VoiceTraits, embedded
from antiphon.engines.loader import OwnEngines
from antiphon.engines.registry import PROVIDERS, Provider, function
from antiphon.engines.runtime.opening import Opened
from antiphon_app.server.admission import Admission, default_max_calls
from antiphon_app.simulate.caller import LoopbackCaller
from antiphon_app.startup import start_runtime
from tests.support.fakes import FakeAsr, FakeLlm, FakeTts
from tests.support.voices import loudness_model


class Beeper:
    """A whole voice: a tenth of a second's beep for each word."""

    async def stream(self, text, context=""):
        yield Speech(0.3 * np.sin(np.arange(800 * len(text.split()), dtype=np.float32)), 8000)


async def open_beeper(settings, resources):
    return Opened(Beeper(), "beep", "cpu", embedded(voice=VoiceTraits("beep")))


def test_a_new_voice_needs_one_line_in_the_registry(monkeypatch, tmp_path):
    monkeypatch.setitem(PROVIDERS["tts"], "beeper", Provider("tests.engines.test_registry:open_beeper"))
    settings = {"tts.engine": "beeper", "turn.model": "", "traces.dir": tmp_path}
    answer = Assistant(settings=settings, asr=FakeAsr(), llm=FakeLlm()).ask("Time?", aloud=True)
    assert answer.reply == "It is twelve noon." and np.abs(answer.audio).max() > 0.1
    assert answer.trace["setup"]["tts"] == {"engine": "beeper", "model": "beep", "device": "cpu"}


def test_every_function_that_the_registry_names_exists():
    providers = [provider for stage in PROVIDERS.values() for provider in stage.values()]
    names = {name for p in providers for name in (p.open, p.fetch, p.cuda_obstacle) if name}
    assert all(callable(function(name)) for name in names)


@pytest.mark.virtual
@pytest.mark.parametrize(
    ("declared", "has_partials"), [({}, False), ({"local": True}, True), ({"metered": False}, True)]
)
async def test_a_users_own_engines_are_servers_unless_they_say_otherwise(tmp_path, declared, has_partials):
    settings = load_settings(overrides=["turn.model=", f"traces.dir={tmp_path}"], environ={})
    vars(asr := FakeAsr()).update(declared)
    own = OwnEngines(asr, FakeLlm(), FakeTts(), speech_probability=loudness_model)
    async with (
        start_runtime(settings, own) as runtime,
        LoopbackCaller(runtime.new_session).calling() as caller,
    ):
        caller.microphone.say(asr.voice("Please tell me the way to the station.", 5))
        await caller.until(lambda: caller.seen(events.TurnTraced))
    assert (asr.requests > 1) is has_partials
    assert Admission(settings, runtime, cores=2).max_calls == default_max_calls("local" in declared, 2)


def test_the_turn_model_and_the_remote_engines_load_no_local_recogniser():
    program = """
import sys
from antiphon.audio.mel import LogMel
from antiphon.engines.registry import PROVIDERS, function
import antiphon.engines.turn.smart_turn, antiphon_app.server.running
for stage in PROVIDERS.values():
    function(stage["openai"].open)
LogMel(80)
print(*{"ctranslate2", "faster_whisper"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
