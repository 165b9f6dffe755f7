"""A call's history, and the language model that continues it."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import structlog

from antiphon.dialog.effects import BeginReply
from antiphon.dialog.history import History, estimate_tokens
from antiphon.engines.job import Job, Urgency, adopt_job, working_on
from antiphon.engines.protocols import Llm, Prefills
from antiphon.errors import ContextOverflowError
from antiphon.settings import LlmSettings
from antiphon.trace.timeline import Timeline

OVERFLOW_RETRIES = 3
TOKENS_TIMED = 100
IDLE_FILL = 0.8  # trimming costs a prefill, so it is done early, while nobody waits

log = structlog.get_logger()


class Conversation:
    def __init__(self, llm: Llm, settings: LlmSettings) -> None:
        self.history = History(settings.context_tokens - settings.max_tokens)
        self.instructions = settings.system_prompt
        self._llm = llm

    async def answer(
        self, order: BeginReply, timeline: Timeline, urgency: Callable[[], Urgency], request_id: str
    ) -> AsyncGenerator[str, None]:
        """The reply's text. To be read by a task of its own, whose job this becomes."""
        now = asyncio.get_running_loop().time
        first_token, whole = timeline.add("llm", now()), timeline.add("generation", now())
        adopt_job(Job(urgency, request_id, whole.notes))
        for retries in range(OVERFLOW_RETRIES + 1):
            prompt = self.history.prompt(order.instructions or self.instructions, order.draft_for)
            if prompt.shortened:
                timeline.notes["prompt_shortened"] = True
                log.warning("a turn was too long for the model and was shortened; raise llm.context_tokens")
            try:
                async with aclosing(self._llm.stream(prompt.messages)) as stream:
                    async for piece in stream:
                        if piece and isinstance(piece, str):
                            if not whole.marks:
                                first_token.finish_within(whole, now())
                            if len(whole.marks) < TOKENS_TIMED:
                                whole.marks.append(now())
                            yield piece
                break
            except ContextOverflowError:
                if whole.marks or retries == OVERFLOW_RETRIES:
                    raise
                whole.notes["retries"] = retries + 1
                self.history.shrink_below(sum(map(estimate_tokens, prompt.messages)))
        whole.end = now()

    async def prepare_next_turn(self) -> None:
        prompt = self.history.prompt(self.instructions, fill=IDLE_FILL)
        if isinstance(self._llm, Prefills) and prompt.messages and not self.history.unanswered:
            with working_on(Job(lambda: Urgency.PARTIAL)):
                await self._llm.prefill(prompt.messages)
