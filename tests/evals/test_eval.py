"""`antiphon eval`, run as a user runs it."""

import asyncio
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from antiphon.audio.pcm import CALL_RATE, to_wav
from antiphon.errors import AntiphonError
from antiphon_app.cli.main import main
from antiphon_app.evals.scenario import read_scenario
from antiphon_app.simulate.asking import synthesise
from tests.support.engine_server import DONE, chat, delta, engine_server, events, transcription
from tests.support.real_models import steady_voice
from tests.support.server import remote_settings, running_server

ROOT = Path(__file__).parents[2]
PROGRAM = '''
from antiphon import ToolCall, current_call
from tests.api.scripted import scripted

def model(messages):
    last = messages[-1]
    if "Criterion" in last.text:
        return "Yes." if "polite" in last.text else "No."
    if last.role == "tool":
        return last.text
    name = last.text.split()[0].lower()
    return [ToolCall("", name, '{"day": "Friday"}')] if name in ("book", "leave") else f"You said {last.text}"

assistant = scripted("traces", model, greeting="Hello.")

@assistant.tool
def book(day: str):
    """Book."""
    return "Booked."

@assistant.tool
async def leave(day: str):
    """Leave."""
    await current_call().hang_up()

assistant.serve()
'''
GOOD = """
greeting.says = "hello"
tools.book.result = "It is full."
[[turns]]
text = "Café, please."
says = ["said café", "thanks|please"]
calls = "none"
judge = "It is polite."
[[turns]]
text = "Book it."
calls = "book"
arguments = { day = "friday" }
never_says = "booked"
[[turns]]
text = "Leave now."
hangs_up = true
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("app.py").write_text(PROGRAM)

    def run(scenario, *flags, encoding="utf-8"):
        if scenario:
            Path("one.toml").write_text(scenario, encoding)
        status = main(["eval", "one.toml", *(flags or ["--app", "app.py"])])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_program_passes_a_scenario_however_it_was_saved(run, encoding):
    status, printed = run(GOOD, encoding=encoding)
    assert (status, "1 of 1 passed." in printed) == (0, True), printed


@pytest.mark.parametrize(
    ("right", "wrong", "problem"),
    [
        ("said café", "said caf", "turn 1: did not say 'said caf'"),
        ("It is polite.", "It rhymes.", "turn 1: the judge found"),
        ('"friday"', '"monday"', 'turn 2: should call book {"day": "monday"}, but called book'),
        ('never_says = "booked"', 'never_says = "full"', "turn 2: said 'full'"),
        ("hangs_up = true", "", "turn 3: hung up"),
    ],
)
def test_a_failure_shows_what_was_said_and_where_its_trace_is(run, right, wrong, problem):
    status, printed = run(GOOD.replace(right, wrong), "--app", "app.py", "--junit", "out.xml")
    assert status == 1 and problem in printed and "Assistant: You said Café, please." in printed
    assert problem in ElementTree.parse("out.xml").find("testcase/failure").text
    assert main(re.search(r"see: antiphon (.+)", printed)[1].split()) == 0


def test_repeats_give_a_pass_rate(run):
    _, printed = run(GOOD, "--app", "app.py:assistant", "--repeat", "3", "--json")
    (result,) = json.JSONDecoder().raw_decode(printed)[0]["scenarios"]
    assert (result["pass_rate"], len(result["runs"])) == (1, 3)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ("[[turns]\n", "not valid TOML.*line 1"),
        ("", "turns: Field required"),
        ('[[turns]]\ntext = "a"\n[[turns]]\ntext = "b"\nsay = "c"', "turn 2 say: is not a known key"),
        ('[[turns]]\ntext = "a"\nspeak = "b"', "turn 1: needs exactly one of"),
        ('[[turns]]\nrecording = "no.wav"', "turn 1: no.wav is not beside"),
    ],
)
def test_a_malformed_scenario_names_the_place(tmp_path, scenario, message):
    (path := tmp_path / "bad.toml").write_text(scenario)
    with pytest.raises(AntiphonError, match=f"bad.toml.*{message}"):
        read_scenario(path)


def test_the_scenario_in_the_docs_is_valid(tmp_path):
    sample = re.search(r"```toml\n(.*?)```", (ROOT / "docs/testing.md").read_text("utf-8"), re.DOTALL)[1]
    (path := tmp_path / "sample.toml").write_text(sample)
    assert read_scenario(path).is_aloud


async def test_any_realtime_server_can_be_tested(run):
    scenario = '[[turns]]\ntext = "Time?"\nsays = "noon"\nfirst_audio_ms = 60000\n' * 2
    async with running_server() as server:
        status, printed = await asyncio.to_thread(run, scenario, "--url", server.url)
    assert status == 0, printed


@pytest.mark.models
async def test_a_recorded_call_becomes_a_scenario_that_passes(run, scheduler, tmp_path):
    (tmp_path / "q.wav").write_bytes(
        to_wav(await synthesise(steady_voice(scheduler), "What time is it?"), CALL_RATE)
    )
    scenario = '[[turns]]\nrecording = "q.wav"\nnoise_db = 25\ncodec = "pcmu"\nsays = "noon"\n'
    async with engine_server() as server:
        server.transcription, server.chat = transcription("What time is it?"), chat("Noon.")
        flags = [f"--set={one}" for one in (*remote_settings(server.base_url), "traces.dir=t")]
        status, printed = await asyncio.to_thread(run, scenario, *flags, "--set=traces.record=true")
        assert status == 0, printed
        (tmp_path / "one.toml").unlink()
        (recorded,) = (tmp_path / "t").rglob("*.wav")
        assert main(["replay", str(recorded), "--scenario", "one.toml"]) == 0
        assert [turn.recording.name for turn in read_scenario(Path("one.toml")).turns] == ["one-1.wav"]
        status, printed = await asyncio.to_thread(run, None, *flags)
    assert status == 0, printed


RECEPTIONIST = ROOT / "examples/receptionist"
TOOL_FOR = {
    "free": ("find_free_times", {"day": "Tuesday"}),
    "Book": ("book_appointment", {"day": "Tuesday", "hour": 10}),
    "phone": ("save_phone_number", {"number": "555 0142"}),
    "birth": ("check_birth_year", {"year": 1984}),
    "cancel": ("cancel_appointment", {}),
}


def dependable_model(request):
    said, offered = request.body["messages"][-1], str(request.body.get("tools"))
    for word, (name, arguments) in TOOL_FOR.items():
        if said["role"] == "user" and word in said["content"] and name in offered:
            function = {"name": name, "arguments": json.dumps(arguments)}
            return events(delta(tool_calls=[{"index": 0, "function": function}]), delta("tool_calls"), DONE)
    return chat(said["content"] if said["role"] == "tool" else "Very well.")


async def test_the_receptionist_passes_its_scenarios(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    async with engine_server() as server:
        server.chat = dependable_model
        for key, _, value in (setting.partition("=") for setting in remote_settings(server.base_url)):
            monkeypatch.setenv(f"ANTIPHON_{key.replace('.', '__').upper()}", value)
        command = ["eval", "--app", str(RECEPTIONIST / "app.py"), str(RECEPTIONIST / "scenarios")]
        assert await asyncio.to_thread(main, command) == 0, capsys.readouterr().out
    booked, cancelled, silent = map(json.loads, (tmp_path / "call-summaries.jsonl").read_text().splitlines())
    assert (booked["appointment"], booked["phone"]) == ("Tuesday at 10", "5550142")
    assert (booked["reason"], booked["summary"]) == ("hung_up", "Very well.")
    assert cancelled["appointment"] is None and silent["reason"] == "silence"
