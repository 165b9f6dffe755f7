import json
from contextlib import closing

import pytest

from antiphon.engines.llm.steering.arguments import check_arguments, question_for
from antiphon.engines.llm.steering.numbers import seconds_in
from antiphon.engines.llm.steering.openings import opening_for
from antiphon.engines.llm.steering.steered import CERTAIN_CALL, SteeredLlm
from antiphon.engines.loader import OwnEngines, open_engines
from antiphon.engines.protocols import ToolSpec
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.errors import RequestError
from antiphon.messages import Message, ToolCall
from antiphon_app.transports.realtime.session_config import read_session
from tests.support.caller import settings_with
from tests.support.fakes import FakeAsr, FakeTts

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def tool(name, description="", /, optional=(), **properties):
    required = [key for key in properties if key not in optional]
    return ToolSpec(name, description, {"type": "object", "properties": properties, "required": required})


PARCEL = tool("parcel_status", "Find out where a parcel is.", number=TEXT)
TIMER = tool("set_timer", "Start a timer.", seconds=NUMBER)
TABLE = tool("book_table", optional=["note"], name=TEXT, people=NUMBER, note=TEXT)


@pytest.mark.parametrize(
    ("spec", "said", "written", "made", "missing"),
    [
        (PARCEL, "Where is my parcel?", {"number": "123456"}, {}, "number"),
        (PARCEL, "Where is my parcel?", {"number": "your parcel number"}, {}, "number"),
        (PARCEL, "It's four eight, two one.", {"number": 4821}, {"number": "4821"}, None),
        (TIMER, "Five minutes, please.", {"seconds": 5}, {"seconds": 300}, None),
        (TIMER, "Start a timer.", {"seconds": 60}, {}, "seconds"),
        (
            TABLE,
            "Two of us, for Li.",
            {"name": "Li", "people": "2", "note": "Birthday"},
            {"name": "Li", "people": 2},
            None,
        ),
        (TABLE, "A table for two.", {"name": "You", "people": 2, "day": 1}, {"people": 2}, "name"),
    ],
)
def test_an_argument_that_nobody_gave_is_not_passed_on(spec, said, written, made, missing):
    checked = check_arguments(ToolCall("1", spec.name, json.dumps(written)), spec, said, said, said)
    assert (json.loads(checked.call.arguments), checked.missing) == (made, missing)


def test_a_missing_argument_is_asked_for_in_words():
    assert [question_for(name) for name in ("order_id", "durationMinutes", "city")] == [
        "What is the order ID?",
        "For how long?",
        "Which city?",
    ]


@pytest.mark.parametrize(
    ("said", "seconds"),
    [
        ("half an hour", 1800),
        ("an hour and a half", 5400),
        ("3 hours and ten minutes", 11_400),
        ("a twenty-five minute timer", 1500),
        ("two and a half minutes", 150),
        ("five minutes, no, ten minutes", None),
        ("a while", None),
    ],
)
def test_durations(said, seconds):
    assert seconds_in(said) == seconds


@pytest.mark.parametrize(
    ("earlier", "turn", "opening"),
    [
        ("Hi, I'm Ann.", "What's my name?", "Your name is"),
        ("Hello.", "What's my name?", ""),
        ("I have a cat called Mog.", "What is my cat called?", "Your cat is called"),
        ("I live in Cork.", "Where do I live?", "You live"),
        ("Hello.", "I'm Irish.", ""),
    ],
)
def test_a_question_about_the_caller_is_answered_about_them_if_they_have_said(earlier, turn, opening):
    messages = [Message("user", earlier), Message("assistant", "Hello."), Message("user", turn)]
    assert opening_for(turn, messages) == opening


@pytest.mark.models
async def test_the_default_model_holds_a_sensible_conversation():
    settings = settings_with()
    async with open_engines(settings, OwnEngines(FakeAsr(), None, FakeTts())) as engines:
        messages = [Message("system", settings.llm.system_prompt)]

        async def ask(text, heard=None):
            messages.append(Message("user", text))
            pieces = [piece async for piece in engines.llm.stream(messages, [PARCEL, TIMER])]
            calls = tuple(piece for piece in pieces if isinstance(piece, ToolCall))
            said = "".join(piece for piece in pieces if isinstance(piece, str))
            messages.append(Message("assistant", said[:heard], calls))
            return calls or said

        assert "Ann" in await ask("Hello, my name is Ann.")
        assert (await ask("What time is it?")).endswith(("AM.", "PM."))
        assert "can't" in await ask("Is the front door locked?")
        for country in ("Spain", "Peru"):
            await ask(f"What is the capital of {country}?", heard=14)
        assert (await ask("What is the capital of Italy?")).endswith("Rome.")
        assert await ask("What is my name?") == "Your name is Ann."
        assert "number" in await ask("Where is my parcel?")
        (call,) = await ask("It is 4821.")
        assert (call.name, json.loads(call.arguments)) == ("parcel_status", {"number": "4821"})
        messages.append(Message("tool", "Error: parcel_status failed with OSError: down", answers=call.id))
        assert (
            "".join([piece async for piece in engines.llm.stream(messages, [PARCEL])])
            .lstrip()
            .startswith("Sorry")
        )

        assert read_session({"instructions": "Be kind. " * 1200}, settings, engines)
        with pytest.raises(RequestError, match="instructions and tools take about"):
            read_session({"instructions": "Be kind. " * 4000}, settings, engines)


class AboutEveryTool:
    def bearing(self, text, spec):
        return 0.6

    def outside(self, text):
        return 0.5


class Inventor:
    """Calls a tool only when it is left no choice."""

    def __init__(self, call):
        self.call, self.prefill = call, None

    async def stream(self, messages, tools, opening="", call_bias=0):
        yield self.call if call_bias >= CERTAIN_CALL else "Invented."


@pytest.mark.parametrize(
    ("spec", "earlier", "turn", "written", "is_called"),
    [
        (PARCEL, {"number": "4821"}, "Where is parcel 9,902?", {"number": "9902"}, True),
        (TIMER, {"seconds": 300}, "Set a timer for ten minutes.", {"seconds": 10}, True),
        (TABLE, {"name": "Li", "people": 4}, "Book one for two as well.", {"name": "Li", "people": 2}, True),
        (
            TABLE,
            {"name": "Li", "people": 4},
            "A table for four is ideal.",
            {"name": "Li", "people": 4},
            False,
        ),
        (TABLE, {"name": "Li", "people": 4}, "Was that table for 6?", {"name": "Li", "people": 6}, False),
        (PARCEL, {"number": "4821"}, "I like getting parcels.", {"number": "777"}, False),
    ],
)
async def test_a_tool_is_called_again_only_for_something_new(spec, earlier, turn, written, is_called):
    messages = [
        Message("user", f"Do it for {earlier}."),
        Message("assistant", "", (ToolCall("1", spec.name, json.dumps(earlier)),)),
        Message("tool", "Done.", answers="1"),
        Message("assistant", "Done."),
        Message("user", turn),
    ]
    with closing(Scheduler(1)) as scheduler:
        llm = SteeredLlm(Inventor(ToolCall("2", spec.name, json.dumps(written))), AboutEveryTool(), scheduler)
        (piece,) = [piece async for piece in llm.stream(messages, [spec])]
    assert isinstance(piece, ToolCall) == is_called
