"""Turn-taking: `step(state, fact)` gives the next state and what to do about it.

Every result names the work that it came from, and this is the one place that drops stale ones.
"""

from antiphon.dialog import facts, initiative, pausing
from antiphon.dialog.effects import Effect, SetTimer, ShareInterim
from antiphon.dialog.machines import Cue, Floor, Outcome
from antiphon.dialog.moves import Moves
from antiphon.dialog.overlap import is_real_speech
from antiphon.dialog.state import Dialog
from antiphon.dialog.words import tokens

RULES = 2  # raise this when the same facts could give other effects, so that `replay` can say why

CHECK_EVERY_S = 0.55  # how often an overlap is transcribed while it goes on
LONGEST_PAUSE_S = 1.45
MOST_FALSE_PAUSES = 3  # after these, replies play on until the transcript confirms a voice
MOST_DRAFTS = 8  # in one turn


def step(state: Dialog, fact: facts.Fact) -> tuple[Dialog, list[Effect]]:
    if state.hung_up:
        return state, []
    moves = Moves(state)
    _take_in(moves, fact)
    pausing.watch_pause(moves)
    moves.run_tools_if_free()
    initiative.speak_if_owed(moves)
    initiative.watch_silence(moves, before=state)
    return moves.state, moves.effects


def _take_in(moves: Moves, fact: facts.Fact) -> None:
    state = moves.state
    utterance = state.utterance.id if state.utterance else None
    take = state.utterance.take if state.utterance else None
    match fact:
        case facts.VoiceStarted() if state.floor is Floor.OPEN:
            _voice_started(moves, fact)
        case facts.VoiceStarted() if state.floor in (Floor.PAUSING, Floor.DECIDING):
            moves.discard_draft()
            pausing.note_pause(moves, fact)
            moves.cue_floor(Cue.VOICE)
            moves.update_utterance(take=None, text=None, failed=False, refused=False)
            moves.update_utterance(is_scored=False, score=None, asr_score=None, wait=None, guess="")
        case facts.VoicePaused() if state.floor in (Floor.SPEAKING, Floor.OVERLAP):
            moves.cue_floor(Cue.SILENCE)
            moves.update_utterance(take=moves.transcribe(), under_load=fact.under_load)
            moves.update_utterance(asked=fact.asked, question=fact.question, in_noise=fact.in_noise)
            moves.update_utterance(guess=fact.guess)
            _speculate(moves)
        case facts.TurnScored() if fact.take == take:
            moves.update_utterance(is_scored=True, score=fact.score)
        case facts.SilenceLasted() if fact.take == take:
            if (wait := moves.utterance.wait) and fact.seconds >= wait.seconds:
                _endpointed(moves)
        case facts.InterimHeard() if state.floor in (Floor.SPEAKING, Floor.PAUSING):
            moves.emit(ShareInterim(moves.utterance.turn, fact.text, fact.stable))
        case facts.Endpointed() if state.floor is Floor.PAUSING:
            _endpointed(moves)
        case facts.Transcribed() if fact.take in dict(state.awaited):
            _committed_turn_transcribed(moves, fact)
        case facts.Transcribed() if utterance and fact.take > utterance:
            _utterance_transcribed(moves, fact)
        case facts.CheckDue() if fact.utterance == utterance and state.is_overlap:
            if state.floor is Floor.OVERLAP:
                moves.transcribe()
            moves.emit(SetTimer(CHECK_EVERY_S, fact))
        case facts.VerdictDue() if fact.utterance == utterance:
            moves.resume_reply()
        case facts.IdleDue() if fact.mark == state.last_id and state.is_at_rest and state.policy.idle_s:
            moves.update(owed="timeout")
        case facts.ToolsWanted() if state.reply and fact.reply == state.reply.id:
            moves.update_reply(wants_tools=True)
        case facts.ReplyOwed():
            initiative.owe(moves, fact.occasion)
            _speculate(moves)
        case facts.ReplyFinished() if state.is_replying and state.reply and fact.reply == state.reply.id:
            moves.end_reply(fact.outcome)
        case facts.CommitRequested():
            _commit_requested(moves)
        case facts.ClearRequested() if utterance:
            moves.discard_draft()
            moves.drop_utterance()
            moves.close_unanswered(Outcome.CANCELLED)
            moves.resume_reply()
        case facts.ReplyRequested() if state.is_protected or state.on_hold:
            initiative.owe(moves, "request")
        case facts.ReplyRequested() if state.can_reply:
            _reply_requested(moves)
        case facts.CancelRequested() if not state.is_protected:
            _cancel_requested(moves)
        case facts.ContextChanged():
            moves.update(policy=fact.policy)
            moves.outdate_reply()
            _speculate(moves)
        case facts.PausesRecalled():
            moves.update(profile=fact.profile, ended=None)
        case facts.LineRequested():
            moves.update(lines=(*state.lines, fact.line))
        case facts.ReplyProtected() if state.is_replying:
            moves.update_reply(protected=fact.is_protected)
            if fact.is_protected:
                moves.resume_reply()
        case facts.HoldChanged():
            moves.update(on_hold=fact.on_hold)
            moves.discard_draft()
        case facts.HungUp():
            moves.update(hung_up=True)
            moves.end_reply(Outcome.HUNG_UP)
            if utterance:
                moves.drop_utterance()
            moves.close_unanswered(Outcome.HUNG_UP)
            moves.close_calling(Outcome.HUNG_UP)


def _voice_started(moves: Moves, voice: facts.VoiceStarted) -> None:
    if not moves.state.is_replying and not voice.may_be_echo:
        moves.start_utterance(Cue.VOICE)
        moves.open_turn("voice")
        return
    moves.start_utterance(Cue.VOICE_OVER_REPLY)
    pausing.note_resumption(moves, voice)
    may_pause = moves.state.is_interruptible and moves.state.false_pauses < MOST_FALSE_PAUSES
    if may_pause and not voice.may_be_echo:
        moves.pause_reply()
    moves.emit(SetTimer(CHECK_EVERY_S, facts.CheckDue(moves.utterance.id)))
    moves.emit(SetTimer(LONGEST_PAUSE_S, facts.VerdictDue(moves.utterance.id)))


def _utterance_transcribed(moves: Moves, heard: facts.Transcribed) -> None:
    whole = heard.take == moves.utterance.take
    if whole:
        moves.update_utterance(text=heard.text, failed=heard.failed, completeness=heard.completeness)
        if (guess := moves.utterance.guess) and (
            tokens(guess) != tokens(heard.text) or _reason_for_silence(moves)
        ):
            moves.discard_draft()
        moves.update_utterance(asr_score=heard.end_of_turn, guess="")
    if moves.state.is_overlap:
        if is_real_speech(heard.text, heard.confidence, whole, heard.backdrop, moves.state.policy.words):
            _take_floor(moves, heard.text)
        elif whole:
            moves.drop_utterance()
            moves.resume_reply()
    _speculate(moves)


def _take_floor(moves: Moves, text: str = "") -> None:
    interrupts = moves.state.is_replying and moves.state.is_interruptible
    moves.update_utterance(interrupted=interrupts)
    moves.cue_floor(Cue.REAL_SPEECH)
    moves.update(false_pauses=0)
    is_cut_in = pausing.confirm_cut_in(moves, text if interrupts else "")
    # The turn opens first: a stock client must still be playing the reply when it hears of the interruption.
    moves.open_turn("voice")
    if interrupts:
        moves.end_reply(Outcome.INTERRUPTED, is_cut_in)
    else:
        moves.resume_reply()


def _reason_for_silence(moves: Moves) -> Outcome | None:
    """Why the utterance, as far as it is known, gets no reply."""
    said = moves.utterance
    if said.failed:
        return Outcome.FAILED
    if said.refused:
        return Outcome.CANCELLED
    if said.interrupted and said.text and moves.state.policy.words.is_stop(said.text):
        return Outcome.SILENCED
    return None


def _speculate(moves: Moves) -> None:
    state = moves.state
    if state.floor is not Floor.PAUSING or state.reply or state.awaited or moves.utterance.under_load:
        return
    wanted = (
        state.policy.auto_reply
        and state.policy.speculate
        and not (state.on_hold or _reason_for_silence(moves))
    )
    if (
        wanted
        and (text := moves.utterance.text or moves.utterance.guess)
        and moves.utterance.drafts < MOST_DRAFTS
    ):
        moves.draft_reply(text)


def _endpointed(moves: Moves) -> None:
    said, policy, silence = moves.utterance, moves.state.policy, _reason_for_silence(moves)
    if said.text is None:
        return  # it may be a bare "stop" or no word at all, so the words come first, and start a new wait
    asks_again = False
    if said.text == "":
        moves.drop_utterance()
        moves.update(wordless=True, misheard=said.failed)
        # Once only, or a noisy room would hear the question for ever.
        asks_again = said.asked and not (said.failed or policy.reprompt or moves.state.asked_again)
        has_words_for_it = (
            policy.apologises if said.failed else (policy.reprompt or asks_again) and not silence
        )
        silence = None if has_words_for_it and policy.auto_reply else silence or Outcome.EMPTY
    else:
        pausing.learn_from_turn(moves)
        moves.commit_utterance()
        moves.update(asked_again=False)
    if silence:
        moves.close_unanswered(silence)
    elif policy.auto_reply and (moves.state.is_replying or moves.state.on_hold):
        moves.update(owed="request")
    elif policy.auto_reply:
        moves.update(asked_again=moves.state.asked_again or asks_again)
        moves.open_gate(said.turn, asks_again=asks_again)


def _committed_turn_transcribed(moves: Moves, heard: facts.Transcribed) -> None:
    turn = dict(moves.state.awaited)[heard.take]
    moves.update(awaited=tuple(pair for pair in moves.state.awaited if pair[0] != heard.take))
    moves.store_transcript(turn, None if heard.failed else heard.text)
    if heard.failed and moves.state.unanswered == turn:
        moves.close_unanswered(Outcome.FAILED)
    reply = moves.state.reply
    if heard.failed and reply and reply.turn == turn and not moves.state.policy.apologises:
        moves.end_reply(Outcome.FAILED)
    moves.begin_reply_if_ready()
    _speculate(moves)


def _commit_requested(moves: Moves) -> None:
    if moves.state.floor is Floor.OPEN:
        moves.start_utterance(Cue.VOICE)
        moves.open_turn("commit")
    elif moves.state.is_overlap:
        _take_floor(moves)
    moves.commit_utterance()
    moves.outdate_reply()


def _reply_requested(moves: Moves) -> None:
    if moves.state.is_overlap:
        moves.drop_utterance()
    if moves.state.utterance:
        moves.commit_utterance()
    if moves.state.is_replying:
        moves.end_reply(Outcome.INTERRUPTED)
    moves.open_gate(moves.state.unanswered or moves.open_turn("request"))


def _cancel_requested(moves: Moves) -> None:
    if moves.state.is_replying:
        moves.end_reply(Outcome.CANCELLED)
    elif moves.state.floor is Floor.PAUSING and not moves.utterance.interrupted:
        # After an interruption, a stock client's cancel is meant for the reply that has already ended.
        moves.discard_draft()
        moves.update_utterance(refused=True)
