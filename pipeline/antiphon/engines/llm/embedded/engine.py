"""A small language model inside this process, which keeps its KV cache between turns."""

import math
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import TypeVar

import numpy as np

from antiphon.engines.capabilities import embedded
from antiphon.engines.llm.embedded.chat import ChatFormat
from antiphon.engines.llm.embedded.decoder import Decoder, Logits
from antiphon.engines.llm.embedded.fetch import fetch_llm, is_steered, model_name
from antiphon.engines.llm.embedded.lookup import guess_next
from antiphon.engines.llm.embedded.sampling import SENTENCE_ENDS, choose, is_looping
from antiphon.engines.llm.embedded.slots import Slot, SlotPool
from antiphon.engines.llm.steering.encoder import SentenceEncoder, fetch_encoder
from antiphon.engines.llm.steering.intent import Intents
from antiphon.engines.llm.steering.steered import SteeredLlm
from antiphon.engines.llm.tool_markup import CallReader
from antiphon.engines.protocols import Llm, ToolSpec
from antiphon.engines.runtime import job
from antiphon.engines.runtime.opening import Opened, Resources, in_thread
from antiphon.engines.runtime.scheduler import Scheduler
from antiphon.errors import ContextOverflowError, EngineError
from antiphon.messages import Message, ToolCall
from antiphon.settings import LlmSettings

T = TypeVar("T")

SLOTS, MOST_SLOTS = 4, 32  # and between them, two for each core: a little more than it has calls
MOST_THREADS = 4  # beyond this, a small model waits for memory rather than for cores
LONGEST_CONTEXT = 8192  # unless the settings ask for more, since every token of it slows a CPU down
UNFINISHED_PENALTY = REPEAT_PENALTY = 8  # of a logit
LONGEST_TURN = 200  # tokens still to read; any more are a document, which other calls do not wait for
STEP_TOKENS = 24  # a step cannot be interrupted, and more urgent work waits behind it


async def open_llm(settings: LlmSettings, resources: Resources) -> Opened[Llm]:
    folder = await in_thread(lambda: fetch_llm(settings, resources.store))
    llm = await in_thread(lambda: EmbeddedLlm(folder, settings, resources.scheduler))
    name = model_name(settings, folder)
    if not is_steered(settings, name):
        return Opened(llm, name, "cpu", llm.capabilities)
    intents = await in_thread(lambda: Intents(SentenceEncoder(fetch_encoder(resources.store))))
    return Opened(SteeredLlm(llm, intents, resources.scheduler), name, "cpu", llm.capabilities)


class EmbeddedLlm:
    def __init__(self, folder: Path, settings: LlmSettings, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._threads = min(scheduler.cores, MOST_THREADS)
        self._chat = ChatFormat(folder)
        self.calls_tools = self._chat.calls_tools
        self._decoder = Decoder(folder, settings.context_tokens or LONGEST_CONTEXT, self._threads)
        self.capabilities = embedded(
            prefills=True,
            calls_tools=self.calls_tools,
            context_tokens=self._decoder.context,
            count_tokens=self._chat.count_tokens,
        )
        slots = min(max(2 * scheduler.cores, SLOTS), MOST_SLOTS)
        self._slots = SlotPool(self._decoder.new_cache, slots, scheduler)
        # A reply is over too when the model goes on to open somebody else's turn.
        self._stop_tokens = self._decoder.stop_tokens | self._chat.control_tokens
        self._max_tokens = min(settings.max_tokens, self._decoder.context // 2)
        self._choose = partial(choose, temperature=settings.temperature, random=np.random.default_rng())

    async def stream(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec] = (),
        opening: str = "",
        call_bias: float = 0,
    ) -> AsyncGenerator[str | ToolCall, None]:
        """The reply, computed only as fast as it is read.

        It is made to begin with `opening`. `call_bias` is added to the logit that opens a tool call.
        """
        reader, may_call = CallReader(), bool(tools) and self.calls_tools
        async with aclosing(self._write(messages, tools, opening, call_bias)) as written:
            async for text in written:
                for piece in reader.read(text):
                    if may_call or isinstance(piece, str):
                        yield piece
        for piece in reader.finish():
            if may_call or isinstance(piece, str):
                yield piece

    async def _write(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], opening: str, call_bias: float
    ) -> AsyncGenerator[str, None]:
        prompt = await self._encode(messages, tools) + self._chat.spell(opening)
        # A model that sees replies which were cut off learns to stop in mid-sentence too.
        sees_cuts = any(one.role == "assistant" and one.text and not _is_whole(one.text) for one in messages)
        stale = [] if opening else self._chat.spell(_repeated_reply(messages))[:1]
        reply: list[int] = []
        written, spell = opening, self._chat.new_speller()

        def choose_next(logits: Logits) -> int:
            if self._chat.call_token is not None and (not reply or call_bias == -math.inf):
                logits[self._chat.call_token] += call_bias
            if not reply:
                logits[stale] -= REPEAT_PENALTY
            if sees_cuts and not _is_whole(written):
                logits[list(self._stop_tokens)] -= UNFINISHED_PENALTY
            return self._choose(logits)

        # The last token is always run again: its logits are not cached.
        async with self._slots.lease(messages, prompt[:-1]) as slot:
            job.note(prompt_tokens=len(prompt), cached_tokens=len(slot.cache.tokens), output_tokens=0)
            while len(prompt) - len(slot.cache.tokens) > STEP_TOKENS:
                await self._read_some(slot, prompt)
            if opening:
                yield opening
            async with aclosing(self._tokens(slot, prompt, choose_next)) as tokens:
                async for token in tokens:
                    reply.append(token)
                    job.note(output_tokens=len(reply))
                    if text := spell(token):
                        written += text
                        yield text
                    if is_looping(reply, text):
                        job.note(looped=True)
                        return

    async def _tokens(
        self, slot: Slot, prompt: list[int], choose_next: Callable[[Logits], int]
    ) -> AsyncGenerator[int, None]:
        """The reply's tokens. The slot's last reply may be a discarded draft, so it is guessed from too."""
        earlier, unread = prompt + slot.last_reply, prompt[len(slot.cache.tokens) :]
        reply = slot.last_reply = list[int]()
        while room := min(self._max_tokens, self._decoder.context - len(prompt)) - len(reply):
            guess = guess_next(reply, earlier)[: room - 1]
            rows = await self._step(partial(self._decoder.predict_along, slot.cache, unread, guess))
            for logits, guessed in zip_longest(rows, guess):
                if (token := choose_next(logits)) in self._stop_tokens:
                    return
                reply.append(token)
                yield token
                if token != guessed:
                    break
            await self._slots.rewind(slot, len(prompt) + len(reply) - 1)
            unread = reply[-1:]

    async def prefill(self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()) -> None:
        """Read a conversation so far, so that its next reply has only the newest words to read.

        The last message may be the user's and still grow. A later stream or prefill of the same
        conversation takes the work over, and this returns early.
        """
        listening = bool(messages) and messages[-1].role == "user"
        prompt = (await self._encode(messages if listening else [*messages, Message("user", "")], tools))[:-1]
        async with self._slots.lease(messages, prompt, gives_way=True) as slot:
            job.note(prompt_tokens=len(prompt), cached_tokens=len(slot.cache.tokens))
            while len(slot.cache.tokens) < len(prompt) and not slot.wanted:
                await self._read_some(slot, prompt)

    async def _encode(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> list[int]:
        prompt = await self._scheduler.run(partial(self._chat.encode, messages, tools))
        if len(prompt) > (room := self._decoder.context - self._max_tokens):
            raise ContextOverflowError(
                f"the prompt has {len(prompt)} tokens and only {room} fit; shorten llm.system_prompt or "
                "raise llm.context_tokens"
            )
        return prompt

    async def _read_some(self, slot: Slot, prompt: list[int]) -> None:
        start = len(slot.cache.tokens)
        reading = partial(self._decoder.read, slot.cache, prompt[start : start + STEP_TOKENS])
        await self._step(reading, bulk=len(prompt) - start > LONGEST_TURN)

    async def _step(self, work: Callable[[], T], bulk: bool = False) -> T:
        try:
            return await self._scheduler.run(work, cores=self._threads, bulk=bulk)
        except Exception as error:  # ONNX Runtime's errors share no base class
            reason = str(error).strip().partition("\n")[0]
            raise EngineError(f"the embedded language model failed ({reason}); check llm.model") from error


def _is_whole(text: str) -> bool:
    return text.rstrip("\"”’')*} ").endswith((*SENTENCE_ENDS, ">"))


def _repeated_reply(messages: Sequence[Message]) -> str:
    """One that has just answered two different questions. A small model would give it to every later one."""
    match messages:
        case [*_, first, Message("assistant", said), second, Message("assistant", again), Message("user")]:
            return said if said == again and first.text != second.text else ""
    return ""
