"""The conversation's items as the protocol spells them."""

from antiphon.messages import Message
from antiphon_app.transports.realtime.client_events import Json


def item_json(item_id: str, message: Message, spoken: bool = False, status: str = "completed") -> Json:
    item = {"id": item_id, "object": "realtime.item", "status": status}
    if message.answers:
        return item | {"type": "function_call_output", "call_id": message.answers, "output": message.text}
    if message.tool_calls:
        (call,) = message.tool_calls
        return item | {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
        }
    side = "output" if message.role == "assistant" else "input"
    part = (
        {"type": f"{side}_audio", "transcript": message.text}
        if spoken
        else {"type": f"{side}_text", "text": message.text}
    )
    return {**item, "type": "message", "role": message.role, "content": [part]}


def item_event(stage: str, item: Json, after: str | None) -> Json:
    return {"type": f"conversation.item.{stage}", "previous_item_id": after, "item": item}
