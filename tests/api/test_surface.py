"""What is here is promised for ever: a release may add to it, and never take away."""

import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import antiphon

ROOT = Path(__file__).parents[2]
PROMISED = {
    "Assistant": "tool on_call reply on serve serve_async dial dial_async "
    "ask ask_async conversation complete complete_async",
    "Answer": "transcript reply audio trace tool_calls",
    "AntiphonError": "",
    "current_call_id": "",
    "current_call": "",
    "Call": "id metadata has_ended instructions voice speed tools say hang_up transfer send_keys",
    "Model": "",
    "Message": "role text tool_calls answers",
    "ToolCall": "id name arguments extra",
    "ToolSpec": "name description parameters",
    "Asr": "transcribe",
    "Llm": "stream",
    "Tts": "stream",
    "StreamingAsr": "stream",
    "TurnDetector": "score",
    "Transcript": "text confidence end_of_turn",
    "Speech": "samples rate words",
    "WordEnd": "offset seconds",
    "Event": "call_id",
    "CallStarted": "call_id",
    "CallEnded": "call_id reason conversation",
    "UserSilent": "call_id count",
    "UserStarted": "call_id",
    "KeyPressed": "call_id key",
    "UserSaid": "call_id text",
    "ReplyStarted": "call_id",
    "ReplyEnded": "call_id text outcome",
    "ToolStarted": "call_id tool_call",
    "ToolFinished": "call_id tool_call result seconds",
    "TurnFailed": "call_id reason",
    "TurnTraced": "call_id trace",
}


def members(thing):
    if dataclasses.is_dataclass(thing):
        return [field.name for field in dataclasses.fields(thing)]
    return [name for name in vars(thing) if not name.startswith("_")]


def test_the_public_names_are_exactly_those_promised():
    assert {name: " ".join(members(getattr(antiphon, name))) for name in antiphon.__all__} == PROMISED
    assert set(PROMISED) <= set(dir(antiphon))
    assert not hasattr(antiphon, "Replier")


def test_the_arguments_keep_their_names():
    methods = ["__init__", *PROMISED["Assistant"].split()]
    assert [
        " ".join(list(inspect.signature(getattr(antiphon.Assistant, m)).parameters)[1:]) for m in methods
    ] == [
        "configs instructions greeting settings asr llm tts turn",
        "function name filler filler_after_s",
        "function",
        "function speculate",
        "kinds",
        "",
        "",
        "target metadata",
        "target metadata",
        "question aloud",
        "question aloud",
        "metadata tools aloud",
        "messages",
        "messages",
    ]


@pytest.mark.parametrize("name", PROMISED)
def test_every_public_name_is_documented(name):
    pages = "".join((ROOT / f"docs/{page}.md").read_text("utf-8") for page in ("library", "calls", "testing"))
    code = " ".join(re.findall(r"`([^`\n]+)`", pages))
    assert {name, *PROMISED[name].split()} <= set(re.findall(r"\w+", code))


def test_importing_the_package_loads_nothing_else():
    code = "import sys, antiphon; print([m for m in sys.modules if m.startswith(('antiphon', 'numpy'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "['antiphon']"


def test_nothing_behind_the_front_door_uses_it():
    sources = [path.read_text("utf-8") for path in (ROOT / "pipeline").rglob("*.py")]
    imported = {
        name
        for text in sources
        for line in re.findall(r"^\s*from antiphon import (.+)", text, re.M)
        for name in line.split(", ")
    }
    assert not imported & set(antiphon.__all__)
