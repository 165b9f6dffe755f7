"""Builds a call's prompts and streams the LLM's answers to them. It changes nothing in history."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

import structlog

from antiphon.call.context import CallContext
from antiphon.call.memory import prompt_budget, tokens_in_tools
from antiphon.call.options import ReplyOptions
from antiphon.conversation.items import Item, count_tokens
from antiphon.conversation.prompt import Prompt, build_prompt
from antiphon.engines.protocols import ToolSpec
from antiphon.engines.runtime.job import Job, Urgency, adopt_job, working_on
from antiphon.errors import ContextOverflowError, EngineError
from antiphon.messages import ToolCall
from antiphon.notes import Notes
from antiphon.trace.timeline import Span, Timeline

OVERFLOW_RETRIES = 3
SMALLEST_BUDGET = 128
TOKENS_TIMED = 100
MOST_TOOL_ROUNDS = 8  # running; after these the model must answer in words
MOST_CALLS = 16  # in one round

log = structlog.get_logger()


@dataclass
class Round:
    """One request to the LLM, and what has come of it so far."""

    options: ReplyOptions
    items: Sequence[Item]  # the conversation as it was when the round was decided on
    draft_for: str = ""
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    dropped: frozenset[str] = frozenset()  # the items left out of the prompt that the LLM accepted
    prompt_tokens: int = 0  # an estimate, as is the next
    output_tokens: int = 0
    notes: Notes = field(default_factory=dict)  # the LLM's own, which may count those exactly
    ran_out: bool = False

    def counted(self, name: str) -> int:
        return int(self.notes.get(name, getattr(self, name, 0)))


class Generation:
    def __init__(self, call: CallContext) -> None:
        self._call = call
        self._llm = call.engines.llm
        self._now = asyncio.get_running_loop().time

    def new_round(self, options: ReplyOptions, draft_for: str = "") -> Round:
        """Reads history at once: by the time that a task runs, a draft's words may have been committed."""
        if options.context is None:
            return Round(options, self._call.history.snapshot(), draft_for)
        return Round(options, [Item(str(at), message) for at, message in enumerate(options.context)])

    async def answer(
        self, round: Round, timeline: Timeline, urgency: Callable[[], Urgency], request_id: str
    ) -> AsyncGenerator[str, None]:
        """Yields the round's text. To be read by a task of its own, whose job this becomes."""
        first_token, whole = timeline.add("llm", self._now()), timeline.add("generation", self._now())
        round.notes = whole.notes
        adopt_job(Job(urgency, request_id, whole.notes))
        budget = self._budget(round.options)
        for retries in range(OVERFLOW_RETRIES + 1):
            prompt = self._prompt(round.items, round.options, round.draft_for, budget)
            round.prompt_tokens = prompt.tokens
            if prompt.shortened:
                timeline.notes["prompt_shortened"] = True
                log.warning("a turn was too long for the model and was shortened; raise llm.context_tokens")
            try:
                async with aclosing(self._stream(round, prompt, first_token, whole)) as text:
                    async for token in text:
                        yield token
                break
            except ContextOverflowError:
                if whole.marks or retries == OVERFLOW_RETRIES:
                    raise
                whole.notes["retries"] = retries + 1
                budget = max(SMALLEST_BUDGET, min(budget, prompt.tokens) // 2)
        whole.end = self._now()

    def next_prompt(self, so_far: str = "", fill: float = 1.0) -> Prompt:
        """The start of the next turn's prompt. `so_far` is the start of what the user is saying."""
        options = self._call.options.reply
        return self._prompt(self._call.history.snapshot(), options, so_far, self._budget(options), fill)

    async def prefill(self, prompt: Prompt) -> None:
        # A failure is left for the reply to meet, which knows what to do about it.
        with working_on(Job(lambda: Urgency.PARTIAL, self._call.id)), suppress(EngineError):
            await self._llm.prefill(prompt.messages, self.tools_for(self._call.options.reply))

    def tools_for(self, options: ReplyOptions) -> Sequence[ToolSpec]:
        """The server's come first, since every call shares those, and with them a cached prefix."""
        if not (options.uses_tools and self._llm.capabilities.calls_tools):
            return ()
        return (*(self._call.toolbox.specs if options.continues_conversation else ()), *options.tools)

    async def _stream(
        self, round: Round, prompt: Prompt, first_token: Span, whole: Span
    ) -> AsyncGenerator[str, None]:
        options = round.options
        tools, most_calls = self.tools_for(options), MOST_CALLS if options.parallel_tools else 1
        if not options.uses_tools or prompt.tool_rounds >= MOST_TOOL_ROUNDS:
            tools, most_calls = (), 0
        async with aclosing(self._llm.stream(prompt.messages, tools)) as stream:
            async for piece in stream:
                if not piece:
                    continue
                if round.output_tokens == options.max_tokens:
                    round.ran_out = True
                    break
                if not whole.marks:
                    first_token.finish_within(whole, self._now())
                    round.dropped = prompt.dropped
                if len(whole.marks) < TOKENS_TIMED:
                    whole.marks.append(self._now())
                round.output_tokens += 1
                if isinstance(piece, str):
                    round.text += piece
                    yield piece
                elif not isinstance(piece, ToolCall):
                    raise EngineError(f"the LLM yielded a {type(piece).__name__}; yield text")
                elif len(round.calls) < most_calls:
                    round.calls.append(piece)

    def _budget(self, options: ReplyOptions) -> int:
        taken = count_tokens(options.instructions) + tokens_in_tools(self.tools_for(options))
        return prompt_budget(self._call.settings.llm, self._llm.capabilities, taken)

    def _prompt(
        self, items: Sequence[Item], options: ReplyOptions, draft_for: str, budget: int, fill: float = 1.0
    ) -> Prompt:
        reserved = tokens_in_tools(self.tools_for(options))
        return build_prompt(items, options.instructions, budget, reserved, draft_for, fill)
