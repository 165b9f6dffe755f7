"""When the assistant speaks without having just been spoken to. It never does so over anyone."""

from antiphon.dialog.effects import SetTimer
from antiphon.dialog.facts import IdleDue
from antiphon.dialog.machines import Occasion
from antiphon.dialog.moves import Moves
from antiphon.dialog.state import Dialog


def owe(moves: Moves, occasion: Occasion) -> None:
    moves.discard_draft()
    reply = moves.state.reply
    if occasion == "tool" and reply and not reply.begun:
        return  # that reply will read the result
    if moves.state.owed != "request":
        moves.update(owed=occasion)


def speak_if_owed(moves: Moves) -> None:
    state = moves.state
    if state.lines and state.is_quiet:
        line, *later = state.lines
        moves.update(lines=tuple(later))
        moves.open_gate(
            moves.open_turn("say"), line=line.number, protected=not line.interruptible, outdated=True
        )
        return
    if not state.owed or not state.is_quiet or state.on_hold:
        return
    if state.owed == "request":
        moves.open_gate(state.unanswered or state.calling or moves.open_turn("request"))
    elif not state.unanswered:  # or the client is about to ask for a reply itself
        moves.open_gate(moves.open_turn(state.owed), greets=state.owed == "greeting")
        moves.update_reply(outdated=True)  # so a request that crosses with it is not refused


def watch_silence(moves: Moves, before: Dialog) -> None:
    idle_s = moves.state.policy.idle_s
    is_watched = before.is_at_rest and before.policy.idle_s == idle_s
    if idle_s and moves.state.is_at_rest and not is_watched:
        moves.emit(SetTimer(idle_s, IdleDue(moves.new_id())))
