"""How much of the LLM's context a call's instructions and tools leave for the conversation."""

import json
from collections.abc import Callable, Sequence

import structlog

from antiphon.conversation.items import count_tokens
from antiphon.engines.capabilities import Capabilities
from antiphon.engines.protocols import ToolSpec
from antiphon.settings import LlmSettings

SMALLEST_CONTEXT = 2048  # of any model in use
LITTLE_ROOM = 1000  # tokens: about a dozen turns
LEAST_ROOM = 150  # for the chat template and one question
MOST_CHARACTERS_A_TOKEN = 16
COUNTED = 8000  # characters

log = structlog.get_logger()


def prompt_budget(settings: LlmSettings, llm: Capabilities, taken: int) -> int:
    """`taken` is the size of the instructions and tools.

    Where nobody knows the context, long ones are taken as a sign that it is long too. A server that finds a
    prompt too long is sent a shorter one.
    """
    context = llm.context_tokens or settings.context_tokens or max(SMALLEST_CONTEXT + taken, 4 * taken)
    return context - min(settings.max_tokens, context // 2)


def tokens_in_tools(tools: Sequence[ToolSpec], count: Callable[[str], int] = count_tokens) -> int:
    return sum(count(tool.name + tool.description + json.dumps(dict(tool.parameters))) for tool in tools)


def check_room(
    settings: LlmSettings, llm: Capabilities, instructions: str, tools: Sequence[ToolSpec]
) -> str | None:
    """Warns if little is left. Returns the reason if nothing is, which only an exact count can show."""
    is_countable = len(instructions) < MOST_CHARACTERS_A_TOKEN * (llm.context_tokens or 0)
    count = llm.count_tokens if llm.count_tokens and is_countable else count_tokens
    # Counting holds up every call, so long instructions are judged by samples from all along them.
    step = max(len(instructions) // COUNTED, 1)
    sample = "".join(instructions[at : at + 200] for at in range(0, len(instructions), 200 * step))
    taken = count(sample) * len(instructions) // max(len(sample), 1) + tokens_in_tools(tools, count)
    budget = prompt_budget(settings, llm, taken)
    finding = f"the instructions and tools take about {taken} of the {budget} tokens that a prompt may have"
    fix = "shorten them, or raise llm.context_tokens"
    if llm.count_tokens and budget - taken < min(LEAST_ROOM, budget // 4):
        return f"{finding}; {fix}"
    if budget - taken < min(LITTLE_ROOM, budget // 2):
        log.warning(f"{finding}, so the assistant will soon forget earlier turns; {fix}")
    return None
