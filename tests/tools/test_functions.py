import asyncio
import datetime
import enum
import json
import random
import sys
import threading
from functools import partial
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from antiphon.errors import ConfigError
from antiphon.messages import ToolCall
from antiphon.settings import ToolSettings
from antiphon.tools.functions import function_tool
from antiphon.tools.toolbox import Toolbox


class Seat(enum.Enum):
    INSIDE = "inside"
    OUTSIDE = "outside"


class Guest(BaseModel):
    name: str


def book(day: datetime.date, guest: Guest, people: Annotated[int, Field(ge=1)] = 2, seat: Seat = Seat.INSIDE):
    """Book a table.

    Args:
        day: When they come.
    """
    return {"on": day, "weekday": day.weekday(), "for": guest.name, "people": people, "seat": seat}


async def run(function, arguments="{}", **settings):
    toolbox = Toolbox([function_tool(function, "it")], ToolSettings(**settings))
    return await toolbox.run(ToolCall("call_1", "it", arguments))


def test_the_schema_comes_from_the_signature_and_the_docstring():
    spec = function_tool(book).spec
    assert (spec.name, spec.description) == ("book", "Book a table.")
    assert spec.parameters["required"] == ["day", "guest"]
    properties = spec.parameters["properties"]
    assert properties["day"] == {"type": "string", "format": "date", "description": "When they come."}
    assert properties["people"] == {"type": "integer", "minimum": 1, "default": 2}


async def test_arguments_arrive_as_their_types_and_the_result_is_json():
    result = await run(
        book, '{"day": "2027-01-04", "guest": {"name": "Zoë"}, "people": "3", "seat": "outside"}'
    )
    assert result == '{"on":"2027-01-04","weekday":0,"for":"Zoë","people":3,"seat":"outside"}'


async def test_methods_partials_and_any_parameter_names_work():
    class Shop:
        async def find(self, _shelf: "int", json: Literal["a"], model_config: str, function: str = "f"):
            return f"{_shelf} {json} {model_config} {function}"

    assert await run(Shop().find, '{"_shelf": 1, "json": "a", "model_config": 7}') == "1 a 7 f"
    bound = partial(Shop().find, 2, json="secret")
    assert list(function_tool(bound).spec.parameters["properties"]) == ["model_config", "function"]
    assert await run(bound, '{"model_config": "m"}') == "2 secret m f"


@pytest.mark.parametrize("arguments", ["", " ", "null", "{}"])
async def test_no_arguments_may_be_written_in_any_way_and_no_result_is_done(arguments):
    assert await run(lambda: None, arguments) == "Done."


async def test_plain_functions_run_beside_each_other_and_off_the_event_loop():
    everyone = threading.Barrier(40)
    results = await asyncio.gather(*(run(lambda: everyone.wait(20)) for _ in range(40)))
    assert sorted(map(int, results)) == list(range(40))


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ('{"count": ', "not valid JSON"),
        ('{"count": NaN}', "not valid JSON"),
        ('{"count": "\\ud800"}', "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="nested"),
        ("[1]", "not a JSON object"),
        ("{}", "count: Field required"),
        ('{"count": "many"}', "count: Input should be a valid integer"),
        ('{"count": 1, "field_0": 2, "colour": 2}', "colour: Extra inputs"),
    ],
)
async def test_wrong_arguments_are_explained_and_the_tool_does_not_run(arguments, problem):
    ran = []

    def order(count: int):
        ran.append(count)

    result = await run(order, arguments)
    assert result.startswith("Error:") and problem in result
    assert not ran


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "error", [KeyError("tea"), TimeoutError("tea"), SystemExit("tea"), asyncio.CancelledError("tea")]
)
async def test_whatever_a_tool_raises_is_a_result(error, is_async):
    def fail():
        raise error

    async def fail_later():
        await asyncio.sleep(0)
        fail()

    result = await run(fail_later if is_async else fail)
    assert result.startswith("Error: it failed") and type(error).__name__ in result and "tea" in result


async def test_an_exhausted_iterator_is_a_result_too():
    assert "StopIteration" in await run(lambda: next(iter(())))


@pytest.mark.virtual
async def test_a_slow_tool_is_cancelled_and_the_model_is_told():
    async def dawdle():
        await asyncio.sleep(31)
        sys.exit("it went on")

    assert await run(dawdle) == "Error: it timed out after 30 s. It may or may not have taken effect."


async def test_a_hung_thread_is_left_behind():
    release = threading.Event()
    assert "timed out" in await run(lambda: release.wait(), timeout_s=0.01)
    release.set()


async def test_hanging_up_cancels_a_tool():
    started = asyncio.Event()

    async def wait():
        started.set()
        await asyncio.Event().wait()

    running = asyncio.create_task(run(wait))
    await started.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running


async def test_an_unknown_tool_is_answered_with_the_known_ones():
    result = await Toolbox([function_tool(book)]).run(ToolCall("call_1", "cook", "{}"))
    assert result == "Error: there is no tool named cook. The tools are: book."


@pytest.mark.parametrize("seed", range(3))
async def test_any_call_gets_a_bounded_result_that_can_be_sent(seed):
    async def repeat(text: str, times: int):
        return text * (times % 999) + "\ud800"

    chance = random.Random(seed)
    for _ in range(200):
        written = json.dumps({"text": "é" * chance.randrange(9), "times": chance.randrange(999)})
        at = chance.randrange(len(written))
        written = written[:at] + chance.choice(["", "", "", '"', "\\", "}", "x" * 999]) + written[at:]
        result = await run(repeat, written, max_result_chars=300)
        assert 0 < len(result.encode().decode()) <= 300


def untyped(city): ...
def starred(*cities: str): ...
def opaque(lock: threading.Thread): ...
def undefined(city: "Missing"): ...  # noqa: F821
def yielding():
    yield


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (untyped, "a name and a type"),
        (starred, "a name and a type"),
        (opaque, "JSON cannot describe"),
        (undefined, "Missing"),
        (yielding, "make it return"),
        (lambda: None, "give name="),
    ],
)
def test_a_function_that_cannot_be_a_tool_is_refused_with_the_fix(function, problem):
    with pytest.raises(ConfigError, match=problem):
        function_tool(function)
