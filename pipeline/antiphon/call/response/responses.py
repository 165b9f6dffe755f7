"""Carries out what turn-taking decides about replies, and keeps history equal to what was heard."""

import asyncio
from collections.abc import Set

import structlog

from antiphon import events
from antiphon.audio.pcm import CALL_RATE
from antiphon.call.audio_output import AudioOutput
from antiphon.call.context import CallContext
from antiphon.call.options import ReplyOptions
from antiphon.call.program_speech import ProgramSpeech
from antiphon.call.response.generation import Generation, Round
from antiphon.call.response.response import Response, ResponseContext
from antiphon.call.response.spoken_item import SpokenItem
from antiphon.call.tool_runs import ToolRuns
from antiphon.conversation.prompt import Prompt
from antiphon.dialog import effects, facts
from antiphon.dialog.machines import Outcome
from antiphon.dialog.overlap import Backdrop
from antiphon.errors import RequestError
from antiphon.speak.playout.ledger import Ledger
from antiphon.speak.synthesis.pace import Pace

LEDGERS_KEPT = 50
MOST_OUT_OF_BAND = 4
IDLE_FILL = 0.8  # trimming costs a prefill, so it is done early, while nobody waits
# A client that times playback by the clock counts a pause as audio, and so overshoots by up to this.
TRUNCATE_SLACK_MS = 2000

log = structlog.get_logger()


class Responses:
    def __init__(
        self, call: CallContext, tools: ToolRuns, output: AudioOutput, speech: ProgramSpeech
    ) -> None:
        self._speech = speech
        self._line: int | None = None  # that the live reply says
        self.next_options: ReplyOptions | None = None  # in place of the call's, for one reply
        self.out_of_band: dict[str, Response] = {}  # written replies outside the conversation, by id
        self._live: Response | None = None
        self._latest: Response | None = None  # the last one through the gate, live or not
        self._question = ""  # that the reply before that one ended on
        self._ledgers: dict[str, Ledger] = {}  # of replies that have ended
        self._prefilling: asyncio.Task[None] | None = None
        self._call = call
        self._generation = Generation(call)
        self._context = ResponseContext(call, self._generation, tools, output, Pace(call.settings.tts.speed))

    @property
    def live(self) -> Response:
        assert self._live, "turn-taking acts only on a live reply"
        return self._live

    @property
    def waiting_for_tools(self) -> Response | None:
        return self._live if self._live and self._live.waits_for_tools else None

    @property
    def is_speaking(self) -> bool:
        """Whether the reply that has passed the gate has words that are still to be heard."""
        return bool(
            self._live and self._live is self._latest and self._live.current and self._live.current.has_words
        )

    @property
    def playing(self) -> SpokenItem | None:
        item = self._live.current if self._live else None
        return item if isinstance(item, SpokenItem) and item.is_announced else None

    def begin(self, effect: effects.BeginReply) -> None:
        if self._prefilling:
            self._prefilling.cancel()
        self._line = effect.line
        response = self._response_for(effect.turn)
        round = self._generation.new_round(response.options, effect.draft_for)
        response.task = self._call.tasks.spawn(self._run(effect, response, round))

    def open_gate(self, turn: int, is_a_line: bool) -> None:
        self._question = self.backdrop().question
        asked_for = self.next_options
        self.next_options = None if is_a_line else asked_for
        response = self._latest = self._response_for(turn)
        self.next_options = asked_for if is_a_line else None
        response.timeline.spans += self._context.tools.unspoken
        self._context.tools.unspoken.clear()
        response.open_gate()

    def end(self, outcome: Outcome, cut_in: bool = False) -> Response:
        response, self._live = self.live, None
        response.stop(outcome)
        if (line := self._line) is not None:
            self._line = None
            self._speech.end(line, outcome)
        if cut_in:
            self._call.history.trim(item.id for item in response.items)
            response.timeline.notes["cut_in"] = True
        self._context.tools.stop_waiting()
        self._ledgers |= _ledgers_of(response)
        while len(self._ledgers) > LEDGERS_KEPT:
            del self._ledgers[next(iter(self._ledgers))]
        # A reply with options of its own needed room for those, which says nothing about later prompts.
        if outcome is not Outcome.DISCARDED and response.options == self._call.options.reply:
            self._forget(response.dropped, response)
        if outcome in (Outcome.COMPLETED, Outcome.CANCELLED):
            prompt = self._generation.next_prompt(fill=IDLE_FILL)
            self._forget(prompt.dropped, response)
            self._prefill(prompt)
        return response

    def abort(self) -> None:
        if self._live:
            self.end(Outcome.FAILED)

    def read_ahead(self, heard: str) -> None:
        """Lets a local LLM read a turn in progress, so that few words are left to read at its end."""
        so_far = (
            heard.rpartition(" ")[0] if " " in heard else heard[:-2]
        )  # the end is the likeliest to change
        is_free = self._live is None and (self._prefilling is None or self._prefilling.done())
        if (
            so_far
            and is_free
            and self._call.options.turn.speculate
            and self._call.engines.llm.capabilities.local
        ):
            self._prefill(self._generation.next_prompt(so_far))

    def read_instructions(self) -> None:
        """Lets a local LLM read new instructions and tools before a turn has to wait for that."""
        if self._live is None and self._call.engines.llm.capabilities.local:
            if self._prefilling:
                self._prefilling.cancel()
            self._prefill(self._generation.next_prompt())

    def _forget(self, item_ids: Set[str], response: Response) -> None:
        if item_ids:
            self._call.history.trim(item_ids)
            response.timeline.count("history_dropped", len(item_ids))
            log.info("the oldest turns no longer fit the prompt; see llm.context_tokens", items=len(item_ids))

    def begin_out_of_band(self, options: ReplyOptions) -> None:
        """Starts a written reply that takes nobody's turn, so turn-taking never hears of it."""
        if len(self.out_of_band) >= MOST_OUT_OF_BAND:
            message = f"Only {MOST_OUT_OF_BAND} out-of-band responses can run at once. Wait for one to end."
            raise RequestError("conversation_already_has_active_response", message, "response.conversation")
        response = Response(self._context, options, self._call.id)
        self.out_of_band[response.id] = response
        response.open_gate()
        round = self._generation.new_round(options)
        response.task = self._call.tasks.spawn(self._run_out_of_band(response, round))

    def end_out_of_band(self, reply_id: str, outcome: Outcome) -> None:
        response = self.out_of_band.pop(reply_id)
        response.stop(outcome)
        if outcome is Outcome.FAILED:
            self._call.emit(events.TurnFailed(response.timeline.error or "unknown"))

    def truncate(self, item_id: str, audio_end_ms: int) -> bool:
        """Cuts a reply's words to those played by `audio_end_ms`. Returns whether any were cut."""
        ledger = (self._ledgers | (_ledgers_of(self._live) if self._live else {})).get(item_id)
        if ledger is None:
            raise RequestError(
                "item_not_found", "That id is not one of the recent spoken replies.", "item_id"
            )
        sent_ms = ledger.sent * 1000 // CALL_RATE
        if audio_end_ms > sent_ms + TRUNCATE_SLACK_MS:
            raise RequestError("invalid_value", f"That reply has only {sent_ms} ms of audio.", "audio_end_ms")
        now = asyncio.get_running_loop().time()
        # Clients round down to a millisecond, which must not cost the last word.
        ledger.hold(min((audio_end_ms + 1) * CALL_RATE // 1000, ledger.played(now)))
        return self._call.history.set_text(item_id, ledger.heard(now))

    def backdrop(self) -> Backdrop:
        if not (items := _played(self._latest)):
            return Backdrop()
        question = items[-1].question
        return Backdrop(
            speaking=self._latest is self._live,
            asked=bool(question),
            echo=items[-1].just_played if self._context.output.input.has_echo else "",
            question=question,
        )

    def played_s(self) -> float:
        """How much of the reply under way has been played."""
        return sum(item.played_s for item in _played(self._live))

    def _prefill(self, prompt: Prompt) -> None:
        if (
            self._call.engines.llm.capabilities.prefills
            and prompt.messages
            and not self._call.history.unanswered
        ):
            self._prefilling = self._call.tasks.spawn(self._generation.prefill(prompt))

    def _response_for(self, turn: int) -> Response:
        """A draft begins before its gate opens; a reply that waits for a transcript, after."""
        if self._live is None:
            options = self.next_options or self._call.options.reply
            self._live = Response(self._context, options, self._call.request_id(turn))
        return self._live

    def _fixed_text_for(self, effect: effects.BeginReply) -> str | None:
        if effect.line is not None:
            return self._speech.texts[effect.line]
        if effect.greets:
            return self._call.settings.llm.greeting
        if effect.asks_again:
            return self._question
        return (
            self._call.options.turn.reprompt
            if effect.wordless and not self._call.history.unanswered
            else None
        )

    async def _run(self, effect: effects.BeginReply, response: Response, round: Round) -> None:
        structlog.contextvars.bind_contextvars(turn=effect.turn)
        tell, wanted = self._call.tell, facts.ToolsWanted(effect.reply)
        if effect.misheard:
            outcome = Outcome.FAILED
        else:
            outcome = await response.run(round, lambda: tell(wanted), self._fixed_text_for(effect))
        if outcome is Outcome.FAILED:
            await response.apologise(self._call.settings.faults.apology)
        tell(facts.ReplyFinished(effect.reply, outcome))

    async def _run_out_of_band(self, response: Response, round: Round) -> None:
        self.end_out_of_band(response.id, await response.run(round, response.run_tools))


def _played(response: Response | None) -> list[SpokenItem]:
    items = response.items if response else []
    return [item for item in items if isinstance(item, SpokenItem) and item.ledger.sent]


def _ledgers_of(response: Response) -> dict[str, Ledger]:
    return {
        item.id: item.ledger for item in response.items if isinstance(item, SpokenItem) and item.is_announced
    }
