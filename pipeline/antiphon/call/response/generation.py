"""A call's history, and the language model that continues it."""

import asyncio
import json
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

import structlog

from antiphon.call.options import ReplyOptions
from antiphon.conversation.history import History, history_of
from antiphon.conversation.prompt import Prompt, count_tokens, estimate_tokens
from antiphon.engines.loader import Engines
from antiphon.engines.protocols import Prefills, ToolSpec
from antiphon.engines.runtime.job import Job, Urgency, adopt_job, working_on
from antiphon.errors import ContextOverflowError, EngineError
from antiphon.messages import ToolCall
from antiphon.notes import Notes
from antiphon.settings import LlmSettings
from antiphon.trace.timeline import Timeline

OVERFLOW_RETRIES = 3
TOKENS_TIMED = 100
IDLE_FILL = 0.8  # trimming costs a prefill, so it is done early, while nobody waits
MOST_TOOL_ROUNDS = 8  # running; after these the model must answer in words
MOST_CALLS = 16  # in one round

log = structlog.get_logger()


@dataclass
class Round:
    """One request to the model, and what has come of it so far."""

    options: ReplyOptions
    draft_for: str = ""
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    prompt_tokens: int = 0  # an estimate, as is the next
    output_tokens: int = 0
    notes: Notes = field(default_factory=dict)  # the model's own, which may count those exactly
    ran_out: bool = False

    def counted(self, name: str) -> int:
        return int(self.notes.get(name, getattr(self, name, 0)))


class Conversation:
    def __init__(self, engines: Engines, settings: LlmSettings) -> None:
        self.history = History(settings.context_tokens - settings.max_tokens)
        self._engines = engines

    async def answer(
        self, round: Round, timeline: Timeline, urgency: Callable[[], Urgency], request_id: str
    ) -> AsyncGenerator[str, None]:
        """The round's text. To be read by a task of its own, whose job this becomes."""
        now, options = asyncio.get_running_loop().time, round.options
        first_token, whole = timeline.add("llm", now()), timeline.add("generation", now())
        round.notes = whole.notes
        adopt_job(Job(urgency, request_id, whole.notes))
        history = (
            self.history if options.context is None else history_of(options.context, self.history.budget)
        )
        for retries in range(OVERFLOW_RETRIES + 1):
            prompt, tools = self._prompt(history, options, round.draft_for)
            round.prompt_tokens = sum(map(estimate_tokens, prompt.messages))
            if prompt.shortened:
                timeline.notes["prompt_shortened"] = True
                log.warning("a turn was too long for the model and was shortened; raise llm.context_tokens")
            most_calls = MOST_CALLS if options.parallel_tools else 1
            if not options.uses_tools or prompt.tool_rounds >= MOST_TOOL_ROUNDS:
                tools, most_calls = (), 0
            try:
                async with aclosing(self._engines.llm.stream(prompt.messages, tools)) as stream:
                    async for piece in stream:
                        if not piece:
                            continue
                        if round.output_tokens == options.max_tokens:
                            round.ran_out = True
                            break
                        if not whole.marks:
                            first_token.finish_within(whole, now())
                        if len(whole.marks) < TOKENS_TIMED:
                            whole.marks.append(now())
                        round.output_tokens += 1
                        if isinstance(piece, str):
                            round.text += piece
                            yield piece
                        elif len(round.calls) < most_calls:
                            round.calls.append(piece)
                break
            except ContextOverflowError:
                if whole.marks or retries == OVERFLOW_RETRIES:
                    raise
                whole.notes["retries"] = retries + 1
                history.shrink_below(round.prompt_tokens)
        whole.end = now()

    async def prepare_next_turn(self, options: ReplyOptions, request_id: str, so_far: str = "") -> None:
        """`so_far` is the start of what the user is saying."""
        prompt, tools = self._prompt(self.history, options, so_far, fill=1 if so_far else IDLE_FILL)
        llm = self._engines.llm
        if isinstance(llm, Prefills) and prompt.messages and not self.history.unanswered:
            # A failure is left for the reply to meet, which knows what to do about it.
            with working_on(Job(lambda: Urgency.PARTIAL, request_id)), suppress(EngineError):
                await llm.prefill(prompt.messages, tools)

    def tools_for(self, options: ReplyOptions) -> Sequence[ToolSpec]:
        """The server's come first, since every call shares those, and with them a cached prefix."""
        if not (options.uses_tools and self._engines.calls_tools):
            return ()
        return (*(self._engines.tools.specs if options.continues_conversation else ()), *options.tools)

    def _prompt(
        self, history: History, options: ReplyOptions, draft_for: str = "", fill: float = 1.0
    ) -> tuple[Prompt, Sequence[ToolSpec]]:
        tools = self.tools_for(options)
        reserved = sum(count_tokens(t.name + t.description + json.dumps(dict(t.parameters))) for t in tools)
        return history.prompt(options.instructions, draft_for, fill, reserved), tools
