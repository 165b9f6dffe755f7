"""The moves that one step can make. Each changes the state and asks for the effects that go with it."""

from dataclasses import replace
from typing import Any

from antiphon.dialog import effects as do
from antiphon.dialog.machines import FLOOR, REPLY, Cue, Outcome, Phase, Source
from antiphon.dialog.state import Dialog, Reply, Utterance


class Moves:
    """A step's scratch pad: it starts from a state, and ends with the next one and a list of effects."""

    def __init__(self, state: Dialog) -> None:
        self.state = state
        self.effects: list[do.Effect] = []

    def update(self, **changes: Any) -> None:
        self.state = replace(self.state, **changes)

    def emit(self, effect: do.Effect) -> None:
        self.effects.append(effect)

    def new_id(self) -> int:
        self.update(last_id=self.state.last_id + 1)
        return self.state.last_id

    # The floor

    @property
    def utterance(self) -> Utterance:
        assert self.state.utterance, "only an open floor has no utterance"
        return self.state.utterance

    def update_utterance(self, **changes: Any) -> None:
        self.update(utterance=replace(self.utterance, **changes))

    def cue_floor(self, cue: Cue) -> None:
        self.update(floor=FLOOR[self.state.floor, cue])

    def start_utterance(self, cue: Cue) -> None:
        self.cue_floor(cue)
        self.update(utterance=Utterance(self.new_id(), self.state.turns + 1))

    def transcribe(self) -> int:
        take = self.new_id()
        self.emit(do.Transcribe(take, self.utterance.turn, for_verdict=self.state.is_overlap))
        return take

    def commit_utterance(self) -> int:
        """Put the utterance into history, and return its turn."""
        said = self.utterance
        take = said.take or self.transcribe()
        self.emit(do.EndUtterance(said.turn, commit=True))
        if said.text is None:
            self.update(awaited=(*self.state.awaited, (take, said.turn)))
        else:
            self.store_transcript(said.turn, None if said.failed else said.text)
        self.cue_floor(Cue.TURN_OVER)
        self.update(utterance=None, unanswered=said.turn)
        return said.turn

    def drop_utterance(self) -> None:
        """Forget the utterance. If it had become a turn, that turn is left unanswered."""
        turn = None if self.state.is_overlap else self.utterance.turn
        self.emit(do.EndUtterance(turn))
        self.cue_floor(Cue.TURN_OVER if turn else Cue.FALSE_ALARM)
        self.update(utterance=None, unanswered=turn or self.state.unanswered)

    def store_transcript(self, turn: int, text: str | None) -> None:
        self.emit(do.StoreTranscript(turn, text))
        self.update(wordless=not text, misheard=text is None and turn == self.state.turns)

    # Turns

    def open_turn(self, source: Source) -> int:
        self.close_unanswered(Outcome.UNANSWERED)
        self.close_calling(Outcome.UNANSWERED)
        self.update(turns=self.state.turns + 1, wordless=False, misheard=False)
        self.emit(do.OpenTurn(self.state.turns, source))
        return self.state.turns

    def close_unanswered(self, outcome: Outcome) -> None:
        if self.state.unanswered:
            self.emit(do.CloseTurn(self.state.unanswered, outcome))
            self.update(unanswered=None)

    def close_calling(self, outcome: Outcome) -> None:
        if self.state.calling:
            self.emit(do.CloseTurn(self.state.calling, outcome))
            self.update(calling=None)

    # The reply

    def cue_reply(self, cue: Cue) -> Reply | None:
        """The reply after `cue`; none if there is no reply, or if the cue means nothing in its phase."""
        reply = self.state.reply
        if reply is None or (reply.phase, cue) not in REPLY:
            return None
        reply = replace(reply, phase=REPLY[reply.phase, cue])
        self.update(reply=None if reply.phase is Phase.ENDED else reply)
        return reply

    def draft_reply(self, text: str) -> None:
        reply = Reply(self.new_id(), self.utterance.turn, begun=True)
        self.update(reply=reply)
        self.update_utterance(drafts=self.utterance.drafts + 1)
        self.emit(do.BeginReply(reply.id, reply.turn, draft_for=text))

    def discard_draft(self) -> None:
        if not self.state.is_replying and (draft := self.cue_reply(Cue.END)):
            self.emit(do.EndReply(draft.id, draft.turn, Outcome.DISCARDED))

    def update_reply(self, **changes: Any) -> None:
        if self.state.reply:
            self.update(reply=replace(self.state.reply, **changes))

    def open_gate(self, turn: int, **kind: Any) -> None:
        """Answer `turn`, with the draft if there is one. Any reply but a line settles what was owed."""
        self.update(reply=self.state.reply or Reply(self.new_id(), turn, **kind))
        self.update(unanswered=None, calling=None, owed=self.state.owed if "line" in kind else None)
        self.update(false_pauses=max(0, self.state.false_pauses - 1))
        if reply := self.cue_reply(Cue.GATE_OPENS):
            self.emit(do.OpenGate(reply.id, turn))
        self.begin_reply_if_ready()

    def begin_reply_if_ready(self) -> None:
        reply = self.state.reply
        if reply and not reply.begun and not self.state.awaited:
            self.update_reply(begun=True)
            kind = self.state.wordless, reply.greets, self.state.misheard, reply.asks_again, reply.line
            self.emit(do.BeginReply(reply.id, reply.turn, "", *kind))

    def run_tools_if_free(self) -> None:
        """Not behind the gate, nor in a pause: the user may be about to take the request back."""
        reply = self.state.reply
        if reply and reply.wants_tools and reply.phase is Phase.PLAYING:
            self.update_reply(wants_tools=False)
            self.emit(do.RunTools(reply.id))

    def pause_reply(self) -> None:
        if reply := self.cue_reply(Cue.VOICE_OVER_REPLY):
            self.emit(do.PauseReply(reply.id))

    def resume_reply(self) -> None:
        if reply := self.cue_reply(Cue.FALSE_ALARM):
            self.update(false_pauses=self.state.false_pauses + 1)
            self.emit(do.ResumeReply(reply.id))

    def end_reply(self, outcome: Outcome, cut_in: bool = False) -> None:
        self.discard_draft()
        reply = self.cue_reply(Cue.END)
        if reply is None:
            return
        self.emit(do.EndReply(reply.id, reply.turn, outcome, cut_in))
        if outcome is not Outcome.CALLED:
            self.emit(do.CloseTurn(reply.turn, outcome))
        elif reply.turn == self.state.turns:
            self.update(calling=reply.turn)
        else:
            self.emit(do.CloseTurn(reply.turn, Outcome.UNANSWERED))

    def outdate_reply(self) -> None:
        self.discard_draft()
        self.update_reply(outdated=True)
