"""A dental receptionist that knows who is calling, protects its disclosure, and hangs up.

python examples/receptionist/app.py      # then open http://127.0.0.1:8765
antiphon eval --app examples/receptionist/app.py examples/receptionist/scenarios

The default LLM follows only plain requests here. For real callers, set a larger one.
"""

import json
import re
from pathlib import Path
from typing import Literal

from antiphon import Assistant, Call, CallEnded, current_call

Day = Literal["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]

# Stands in for the practice's records. The key is the `patient` of a call's metadata.
PATIENTS = {"p17": {"name": "Priya", "born": 1984, "appointment": "Thursday at 2"}}
FREE_HOURS = {"Monday": [9, 11], "Tuesday": [10, 3], "Wednesday": [], "Thursday": [4], "Friday": [9]}
SUMMARIES = Path("call-summaries.jsonl")

assistant = Assistant(
    instructions=Path(__file__).with_name("instructions.md").read_text("utf-8"),
    settings={
        "tools.builtin": ["end_call"],
        "call.silence_s": 8,
        "call.silence_prompts": ["Are you still there?"],
        "call.silence_goodbye": "I can't hear you, so I'll hang up. Goodbye.",
    },
)


@assistant.on_call
async def welcome(call: Call) -> None:
    call.state.update(PATIENTS.get(call.metadata.get("patient", ""), {}))
    await call.say("This call is recorded.", interruptible=False)
    await call.say(f"Hello {call.state.get('name', 'there')}, this is Larch Street Dental. How can I help?")


@assistant.tool(filler="Let me look.")
def find_free_times(day: Day) -> dict[str, object]:
    """Find which appointment times are free on a day."""
    return {"day": day, "free_times": [f"{hour} {'AM' if hour >= 9 else 'PM'}" for hour in FREE_HOURS[day]]}


@assistant.tool
def book_appointment(day: Day, hour: int) -> str:
    """Book an appointment."""
    hour = hour % 12 or 12
    if hour not in FREE_HOURS[day]:
        return "Not booked, because that time is not free."
    current_call().state["appointment"] = f"{day} at {hour}"
    return f"Booked for {day} at {hour} o'clock."


@assistant.tool
def check_birth_year(year: int) -> str:
    """Verify the caller when they say in which year they were born."""
    call = current_call()
    call.state["tries"] = call.state.get("tries", 0) + 1
    if call.state["tries"] > 2 or year != call.state.get("born"):
        return "That does not match our records."
    call.tools.append(cancel_appointment)  # until now the model could not call it
    return "The caller is verified."


def cancel_appointment() -> str:
    """Cancel the caller's appointment."""
    was = current_call().state.pop("appointment", None)
    return f"The appointment on {was} is cancelled." if was else "There is no appointment to cancel."


@assistant.tool
async def save_phone_number(number: str) -> str:
    """Save the caller's phone number."""
    call = current_call()
    call.state["phone"] = digits = re.sub(r"\D", "", number)
    await call.say(f"I have {' '.join(digits)}.")  # said by the program, so no digit can change
    return "Saved the phone number."


@assistant.on(CallEnded)
def summarise(event: CallEnded) -> None:
    said = "\n".join(f"{message.role}: {message.text}" for message in event.conversation if message.text)
    summary = assistant.complete(f"{said}\n\nSummarise this call in one sentence.")
    record: dict[str, object] = {"call": event.call_id, "reason": event.reason, "summary": summary}
    record |= {key: event.call.state.get(key) for key in ("name", "appointment", "phone")}
    with SUMMARIES.open("a", encoding="utf-8") as file:
        print(json.dumps(record), file=file)


if __name__ == "__main__":
    assistant.serve()
