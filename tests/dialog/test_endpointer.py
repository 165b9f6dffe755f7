import pytest

from antiphon.audio.pcm import LISTEN_RATE
from antiphon.dialog import effects, facts
from antiphon.dialog.cues import Evidence
from antiphon.dialog.endpointer import Endpointing
from antiphon.dialog.pauses import STRANGER_FLOOR_S
from antiphon.dialog.rules import step
from antiphon.dialog.state import Dialog, Policy
from antiphon.dialog.words import words_for
from antiphon.listen.clock import InputClock
from antiphon.settings import TurnSettings


def wait(text, score=None, asked=False, language="en", **settings):
    return Endpointing.of(TurnSettings(**settings)).wait(
        Evidence(text, score, asked=asked), words_for(language)
    )


@pytest.mark.parametrize(
    ("text", "cue"),
    [
        ("What is it for?", "question"),
        ("Who won in 2019?", "question"),
        ("What is 2+2?", "question"),
        ("I want a coffee and", "trailing word"),
        ("Call, um.", "trailing word"),
        ("Take me to the...", "trailing word"),
        ("My number is 020-7946.", "dictation"),
        ("It's four one five", "dictation"),
        ("It's spelled G-A-R.", "dictation"),
        ("Hi, my name is Ann Rao.", "introduction"),
        ("Good morning.", "greeting"),
        ("Okay.", "acknowledgement"),
        ("My number is 020-7946-0958.", "silence"),
        ("The bill is $135.", "silence"),
        ("It was built in 1987.", "silence"),
        ("Work out 2 + 2", "silence"),
        ("Wake me at 7:30.", "silence"),
        ("Set the volume to 50.", "silence"),
        ("Hey, play some jazz.", "silence"),
    ],
)
def test_the_words_lengthen_or_shorten_the_wait(text, cue):
    found, neutral = wait(text), wait("Lock the door.").seconds
    assert found.why.startswith(cue)
    assert (found.seconds > neutral) == (cue not in ("question", "silence"))


def test_okay_is_a_whole_answer_after_a_question():
    assert wait("Okay.", asked=True).seconds < wait("Okay.").seconds


def test_the_voice_and_eagerness_move_the_wait_between_floor_and_ceiling():
    by_score = [wait("Lock the door.", score).seconds for score in (0, 0.5, 1)]
    by_eagerness = [wait("Lock the door.", eagerness=eagerness).seconds for eagerness in (0, 0.5, 1)]
    assert by_score == sorted(set(by_score), reverse=True)
    assert by_eagerness == sorted(set(by_eagerness), reverse=True)
    assert wait("Why?", 1, eagerness=1, min_wait_ms=400).seconds == 0.4
    assert wait("And", 0, eagerness=0, max_wait_ms=2000).seconds == 2


def test_other_languages_have_their_own_words():
    assert wait("我想请假，然后", language="zh").why.startswith("trailing word")


@pytest.mark.parametrize("speed", [1.001, 0.999])
def test_the_input_clock_follows_a_microphone_that_drifts_for_an_hour(speed):
    clock = InputClock(0)
    for packet in range(1, 180_000):
        clock.arrived(packet * 320, packet * 0.02 / speed + 0.004 * (packet % 3))
    assert clock.time_of(packet * 320) == pytest.approx(packet * 320 / LISTEN_RATE / speed, abs=0.003)
    assert clock.jitter_s < 0.012


def test_a_word_or_two_waits_longer_unless_it_answers_a_question():
    sentence = wait("Lock the door.").seconds
    assert wait("Operator.").seconds > sentence == wait("Monday.", asked=True).seconds


def test_no_evidence_makes_the_wait_shorter_than_strangers_often_pause():
    assert wait("Is the door locked?", 1).seconds == wait("Lock the door.", 1).seconds == STRANGER_FLOOR_S


def test_a_turn_ends_in_the_core_once_the_silence_that_the_evidence_asks_for_has_passed():
    state = Dialog(Policy(words_for("en"), endpointing=Endpointing.of(TurnSettings(), has_model=True)))

    def tell(fact):
        nonlocal state
        state, to_do = step(state, fact)
        return {type(effect): effect for effect in to_do}

    tell(facts.VoiceStarted())
    asked = tell(facts.VoicePaused())
    take = asked[effects.ScoreTurn].take
    assert asked[effects.AwaitSilence].seconds == 2.8
    assert tell(facts.Transcribed(take, "Lock the door."))[effects.AwaitSilence].why == "no score yet"
    seconds = tell(facts.TurnScored(take, 0.9))[effects.AwaitSilence].seconds
    assert seconds < 1
    assert not tell(facts.SilenceLasted(take, seconds - 0.01))
    assert not tell(facts.SilenceLasted(take - 1, 5))
    assert effects.OpenGate in tell(facts.SilenceLasted(take, seconds))
