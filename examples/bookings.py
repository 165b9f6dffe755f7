"""A restaurant that takes bookings with tools.

python examples/bookings.py                                         # then open http://127.0.0.1:8765
python examples/bookings.py "Book a table on Friday for two, under Rao."
"""

import sys
from typing import Annotated, Literal

from pydantic import Field

from antiphon import Assistant, ToolFinished

Day = Literal["Thursday", "Friday", "Saturday"]
TABLES = 3
bookings: dict[Day, list[tuple[str, int]]] = {"Thursday": [], "Friday": [], "Saturday": []}

assistant = Assistant(
    instructions="You take a restaurant's bookings. Use the tools, and answer in one short sentence.",
    greeting="Hello. Would you like to book a table?",
)


@assistant.tool
def free_tables(day: Day) -> int:
    """How many tables are still free on a day."""
    return TABLES - len(bookings[day])


@assistant.tool
async def book_table(day: Day, name: str, people: Annotated[int, Field(ge=1, le=8)]) -> str:
    """Book a table.

    Args:
        name: Whose name the booking is under.
    """
    if not free_tables(day):
        return f"{day} is full, so nothing was booked."
    bookings[day].append((name, people))
    return f"Booked for {people} on {day}, under {name}."


@assistant.on(ToolFinished)
def show(event: ToolFinished) -> None:
    print(f"{event.tool_call.name} {event.tool_call.arguments} -> {event.result}")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(assistant.ask(sys.argv[1]).reply)
    else:
        assistant.serve()
