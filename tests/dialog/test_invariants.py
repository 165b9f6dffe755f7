"""Seeded random sequences of facts, stale and absurd ones among them, checked against named invariants."""

import random
from collections import Counter

import pytest

from antiphon.dialog import effects, facts
from antiphon.dialog.endpointer import Endpointing
from antiphon.dialog.machines import FLOOR, REPLY, Floor, Outcome, Phase
from antiphon.dialog.overlap import Backdrop
from antiphon.dialog.rules import step
from antiphon.dialog.state import Dialog, Line, Policy
from antiphon.dialog.words import words_for
from antiphon.settings import TurnSettings

TEXTS = ["", "", "okay", "yes", "stop", "what time is it", "and", "the weather today is fine"]
WORDS = words_for("en")
ENDINGS = [Outcome.COMPLETED, Outcome.FAILED, Outcome.CALLED]
ENDPOINTINGS = [None, *(Endpointing.of(TurnSettings(), has_model) for has_model in (False, False, True))]


class World:
    """Carries out effects as a session would, and objects to any that make no sense."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.odds_of_interruptible = 1 if seed % 3 else 0.5
        self.wanting_tools = set()
        self.state = Dialog(self.any_policy())
        self.moves = set()
        self.pause = 0  # the take that names the latest
        self.takes, self.timers = [], []
        self.replies = {}  # id: phase
        self.begun = set()
        self.protected = set()  # replies that were, at any time
        self.opened, self.closed, self.committed, self.stored = Counter(), Counter(), Counter(), Counter()

    def any_policy(self):
        flags = [self.chance.random() < odds for odds in (0.85, 0.85, 0.3, 0.7, self.odds_of_interruptible)]
        return Policy(
            WORDS, *flags, idle_s=self.chance.choice([None, 5]), endpointing=self.chance.choice(ENDPOINTINGS)
        )

    def any_fact(self):
        pick = self.chance.choice
        backdrop = Backdrop(pick([True, False]), pick([True, False]), pick(["", "the weather today is fine"]))
        failed = self.chance.random() < 0.05
        take = self.takes.pop(pick([-1, -1, 0])) if self.takes and pick([True, False]) else None
        if take:
            return facts.Transcribed(take, "" if failed else pick(TEXTS), 0.9, failed, backdrop)
        common = [
            facts.VoiceStarted(self.chance.random() < 0.2, pick([None, 0.2, 0.9]), pick([0, 2])),
            facts.VoicePaused(self.chance.random() < 0.2, backdrop.asked, "Shall I?" * backdrop.asked),
            facts.SilenceLasted(self.pause, pick([0.3, 0.8, 3])),
        ]
        rare = [
            facts.Endpointed(),
            facts.LineRequested(Line(1, pick([True, False]))),
            facts.ReplyProtected(pick([True, False])),
            facts.HoldChanged(self.chance.random() < 0.2),
            facts.TurnScored(self.pause, pick([None, 0.1, 0.9])),
            facts.InterimHeard("what time", "what"),
            facts.CommitRequested(),
            facts.ClearRequested(),
            facts.ReplyRequested(),
            facts.CancelRequested(),
            facts.ContextChanged(self.any_policy()),
            facts.ReplyFinished(pick([0, *self.replies][-2:]), pick(ENDINGS)),
            facts.ToolsWanted(pick([0, *self.replies][-2:])),
            facts.ReplyOwed(pick(["request", "tool", "greeting"])),
            *self.timers[-3:],
        ]
        return pick(common * 4 + rare)

    def tell(self, fact):
        before = self.state
        self.state, to_do = step(before, fact)
        assert step(before, fact) == (self.state, to_do), "a step is a pure function"
        if isinstance(fact, facts.ToolsWanted):
            self.wanting_tools.add(fact.reply)
        self.moves.add((before.floor, self.state.floor))
        if self.state.is_protected:
            self.protected.add(self.state.reply.id)
        for effect in to_do:
            self.carry_out(effect)
        for invariant in INVARIANTS:
            invariant(self)

    def carry_out(self, effect):
        match effect:
            case effects.Transcribe():
                self.takes.append(effect.take)
            case effects.SetTimer():
                self.timers.append(effect.fact)
            case effects.OpenTurn():
                self.opened[effect.turn] += 1
            case effects.AwaitSilence():
                self.pause = effect.take
            case effects.ShareInterim():
                assert self.opened[effect.turn] and not self.closed[effect.turn]
            case effects.CloseTurn():
                self.closed[effect.turn] += 1
            case effects.EndUtterance(commit=True):
                self.committed[effect.turn] += 1
            case effects.StoreTranscript():
                self.stored[effect.turn] += 1
            case effects.BeginReply():
                assert effect.reply not in self.begun, "a reply is generated once"
                assert self.stored == self.committed, "a prompt lacks no transcript"
                self.begun.add(effect.reply)
                self.replies.setdefault(effect.reply, Phase.HELD)
            case effects.OpenGate():
                assert self.state.floor is Floor.OPEN, "no reply starts over a voice"
                self.move(effect.reply, [Phase.HELD], Phase.PLAYING)
            case effects.RunTools():
                assert self.replies[effect.reply] is Phase.PLAYING, "no tool starts in a draft or a pause"
                self.wanting_tools.remove(effect.reply)  # nor twice
            case effects.PauseReply():
                self.move(effect.reply, [Phase.PLAYING], Phase.PAUSED)
            case effects.ResumeReply():
                self.move(effect.reply, [Phase.PAUSED], Phase.PLAYING)
            case effects.EndReply():
                assert not self.closed[effect.turn], "a reply's work belongs to an open turn"
                held = effect.outcome is Outcome.DISCARDED
                self.move(effect.reply, [Phase.HELD] if held else [Phase.PLAYING, Phase.PAUSED], Phase.ENDED)

    def move(self, reply, allowed, phase):
        assert self.replies.get(reply, Phase.HELD) in allowed, "no reply ends twice or comes back to life"
        self.replies[reply] = phase


def one_audible_reply(world):
    live = {reply: phase for reply, phase in world.replies.items() if phase is not Phase.ENDED}
    assert live == ({world.state.reply.id: world.state.reply.phase} if world.state.reply else {})


def no_reply_over_a_user_who_has_the_floor(world):
    if world.odds_of_interruptible == 1 and world.state.is_replying:
        has_the_floor = world.state.floor in (Floor.SPEAKING, Floor.PAUSING)
        assert not has_the_floor or world.state.reply.id in world.protected


def what_is_owed_waits_only_for_someone_else(world):
    state = world.state
    assert not (state.owed and state.is_quiet and not (state.unanswered or state.on_hold))
    assert not (state.lines and state.is_quiet and not state.hung_up)


def a_draft_lives_only_in_a_pause_and_a_pause_only_in_an_overlap(world):
    phase = world.state.reply and world.state.reply.phase
    assert phase is not Phase.HELD or world.state.floor is Floor.PAUSING
    assert phase is not Phase.PAUSED or world.state.is_overlap


def nothing_happens_to_a_turn_twice(world):
    assert all(count == 1 for count in world.opened.values())
    assert world.closed <= world.opened and world.stored <= world.committed <= world.opened


INVARIANTS = [
    one_audible_reply,
    what_is_owed_waits_only_for_someone_else,
    no_reply_over_a_user_who_has_the_floor,
    a_draft_lives_only_in_a_pause_and_a_pause_only_in_an_overlap,
    nothing_happens_to_a_turn_twice,
]


def after_random_facts(seed):
    world = World(seed)
    for _ in range(world.chance.randrange(120)):
        world.tell(world.any_fact())
    return world


@pytest.mark.parametrize("first_seed", range(0, 1000, 250))
def test_every_turn_and_reply_gets_one_terminal_event(first_seed):
    for seed in range(first_seed, first_seed + 250):
        world = after_random_facts(seed)
        world.tell(facts.HungUp())
        assert world.closed == world.opened, seed
        assert set(world.replies.values()) <= {Phase.ENDED}, seed


def test_nothing_follows_a_hang_up():
    for seed in range(200):
        world = after_random_facts(seed)
        world.tell(facts.HungUp())
        for _ in range(20):
            assert step(world.state, world.any_fact()) == (world.state, []), seed


def test_no_state_is_without_a_way_out():
    """With the user silent and the client idle, the work already asked for brings the call to rest."""
    for seed in range(500):
        world = after_random_facts(seed)
        world.tell(facts.VoicePaused())
        while world.takes:
            world.tell(facts.Transcribed(world.takes.pop(0), world.chance.choice(TEXTS)))
        world.tell(facts.Endpointed())
        for _ in ("the reply in progress", *world.state.lines, "one that was owed"):
            world.tell(facts.ReplyFinished(max(world.begun, default=0), Outcome.COMPLETED))
        assert (world.state.floor, world.state.reply, world.state.awaited) == (Floor.OPEN, None, ()), seed


def test_stale_results_change_nothing():
    for seed in range(300):
        world = after_random_facts(seed)
        ended = [reply for reply, phase in world.replies.items() if phase is Phase.ENDED]
        for fact in [facts.Transcribed(0, "late"), *(facts.ReplyFinished(r, Outcome.FAILED) for r in ended)]:
            assert step(world.state, fact) == (world.state, []), seed


def test_the_random_facts_reach_every_row_of_the_floors_table():
    seen = set().union(*(after_random_facts(seed).moves for seed in range(400)))
    assert {(start, end) for (start, _), end in FLOOR.items()} <= seen


def test_an_ended_reply_has_no_next_phase():
    assert {phase for phase, _ in REPLY} == set(Phase) - {Phase.ENDED}
