"""The rules for a pause in the user's speech: how long to wait, and what to learn when it is over."""

from antiphon.dialog.cues import Evidence, is_dictating
from antiphon.dialog.effects import AwaitSilence, ScoreTurn
from antiphon.dialog.endpointer import Wait
from antiphon.dialog.facts import VoiceStarted
from antiphon.dialog.machines import Floor
from antiphon.dialog.moves import Moves
from antiphon.dialog.pauses import Pause, between_words, longest_s
from antiphon.dialog.state import EndedTurn
from antiphon.dialog.words import tokens

TURN_MODEL_TAKES_S = 0.15
CUT_IN_WITHIN_S = 0.8  # of a reply; a voice any later is a reaction to it
LONGEST_PAUSE_IN_A_TURN_S = 3.0
NOTICED_PAUSE_S = 0.15


def watch_pause(moves: Moves) -> None:
    """Keeps the wait for the end of the turn in step with the evidence."""
    state = moves.state
    if state.floor is not Floor.PAUSING:
        return
    said = moves.utterance
    if (endpointing := state.policy.endpointing) is None:
        moves.update_utterance(wait=None)
        return
    assert said.take, "a pause has its transcription"
    awaits_score = endpointing.consults_model(state.profile) and not said.is_scored
    if awaits_score and said.wait is None:
        # As late as it can be: most pauses are over by then, and the reply has had the cores first.
        moves.emit(ScoreTurn(said.take, endpointing.shortest_wait_s(state.profile) - TURN_MODEL_TAKES_S))
    if said.text is None:
        wait = Wait(endpointing.max_wait_s, "no transcript yet")
    elif awaits_score and not state.policy.words.answers_yes_or_no(said.whole_text, said.question):
        wait = Wait(endpointing.max_wait_s, "no score yet")
    else:
        evidence = Evidence(
            said.whole_text, said.mean_score, said.completeness, said.asked, said.question, said.in_noise
        )
        so_far_s = longest_s(between_words(said.pauses, len(tokens(said.whole_text))))
        wait = endpointing.wait(evidence, state.policy.words, state.profile, so_far_s)
    if wait != said.wait:
        moves.update_utterance(wait=wait)
        moves.emit(AwaitSilence(said.take, wait.seconds, wait.why))


def note_pause(moves: Moves, voice: VoiceStarted) -> None:
    """The voice is back within its turn."""
    said = moves.utterance
    if voice.pause_s and voice.pause_s >= NOTICED_PAUSE_S:
        pause = Pause(voice.pause_s) if said.text is None else _after(moves, said.whole_text, voice.pause_s)
        moves.update_utterance(pauses=(*said.pauses, pause))


def note_resumption(moves: Moves, voice: VoiceStarted) -> None:
    """A voice has started over a reply. If that has only just begun, it may have cut the user off."""
    ended, reply = moves.state.ended, moves.state.reply
    if not (ended and reply and reply.turn == ended.turn and moves.state.is_interruptible):
        return
    if voice.pause_s and voice.pause_s < LONGEST_PAUSE_IN_A_TURN_S and voice.heard_s < CUT_IN_WITHIN_S:
        pauses = (*ended.pauses, _after(moves, ended.text, voice.pause_s))
        moves.update_utterance(resumes=ended, pauses=pauses)


def confirm_cut_in(moves: Moves, text: str) -> bool:
    """Returns whether `text`, which interrupts a reply, is the rest of the turn before. If so, backs off."""
    said, words = moves.utterance, moves.state.policy.words
    if said.resumes is None:
        return False
    if not text or words.is_stop(text):
        moves.update_utterance(resumes=None, pauses=())
        return False
    _learn(moves, f"{said.resumes.text} {text}")
    return True


def learn_from_turn(moves: Moves) -> None:
    said = moves.utterance
    before = said.resumes.profile if said.resumes else moves.state.profile
    _learn(moves, said.whole_text)
    moves.update(ended=EndedTurn(said.turn, said.whole_text, said.pauses, before))


def _learn(moves: Moves, text: str) -> None:
    said, policy = moves.utterance, moves.state.policy
    if policy.endpointing and policy.endpointing.learns:
        # The two halves of a turn are one turn, so what the first seemed to show is taken back.
        before = said.resumes.profile if said.resumes else moves.state.profile
        words, is_dictation = len(tokens(text)), is_dictating(text, policy.words)
        moves.update(profile=before.after_turn(said.pauses, words, is_dictation))


def _after(moves: Moves, text: str, seconds: float) -> Pause:
    return Pause(seconds, len(tokens(text)), is_dictating(text, moves.state.policy.words))
