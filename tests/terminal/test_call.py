"""The call's logic, with events in and events out."""

import base64

import pytest

from antiphon.audio.pcm import from_pcm16
from antiphon_app.terminal.call import Call, State
from antiphon_app.terminal.echo import EchoControl
from antiphon_app.terminal.plain import lines_of
from antiphon_app.terminal.player import Player
from antiphon_app.terminal.transcript import KEPT_ENTRIES, TRANSCRIPTION
from tests.support.engine_server import tone
from tests.support.voices import hum

RATE = 48_000


class Rig:
    def __init__(self):
        self.now, self.sent = 0.0, []
        self.call = Call(Player(RATE, lambda: self.now), EchoControl(RATE, RATE), self.sent.append)

    def event(self, kind, item_id="a", **fields):
        self.call.receive({"type": kind, "item_id": item_id, **fields})

    def begin_reply(self, text="One two three."):
        self.event("response.created")
        self.event("response.output_item.added", item={"id": "a"})
        self.event("response.output_audio.delta", delta=base64.b64encode(tone(1)).decode())
        self.event("response.output_audio_transcript.delta", delta=text)

    def run(self, seconds):
        """Hum into the microphone; returns what the server got of it."""
        first = len(self.sent)
        for block in hum(seconds, rate=RATE).reshape(-1, RATE // 100):
            self.call.hear(block, self.call.player.render(len(block), 0.02))
            self.now += 0.01
        return from_pcm16(b"".join(base64.b64decode(e["audio"]) for e in self.sent[first:] if "audio" in e))

    @property
    def kinds(self):
        return [event["type"] for event in self.sent if "audio" not in event]

    @property
    def reports(self):
        return [event["played_ms"] for event in self.sent if "played_ms" in event]

    @property
    def entries(self):
        return list(self.call.transcript.entries.values())


@pytest.fixture
def rig():
    return Rig()


def test_playback_is_reported_at_its_start_then_every_100_ms_and_once_at_a_pause(rig):
    rig.begin_reply()
    rig.run(0.3)
    rig.event("antiphon.pause")
    rig.run(0.3)
    assert rig.kinds[0] == "antiphon.hello"
    assert rig.reports == pytest.approx([0, 100, 200, 300], abs=31)
    assert rig.call.state is State.PAUSED


def test_the_interrupt_key_stops_the_sound_without_waiting_for_the_server(rig):
    rig.call.interrupt()
    assert "response.cancel" not in rig.kinds
    rig.begin_reply()
    rig.run(0.1)
    rig.call.interrupt()
    rig.run(0.01)
    assert rig.kinds[-2:] == ["antiphon.playback", "response.cancel"]
    assert not rig.call.player.render(4800, 0).any()


def test_mute_sends_silence_rather_than_nothing(rig):
    rig.call.toggle_mute()
    sent = rig.run(0.5)
    assert len(sent) > 11_000 and not sent.any()
    assert rig.call.state is State.MUTED
    rig.call.toggle_mute()
    assert rig.run(0.1).any()


def test_push_to_talk_sends_the_voice_only_between_two_presses(rig):
    rig.call.toggle_push_to_talk()
    assert rig.sent[1]["session"]["audio"]["input"]["turn_detection"] is None
    assert not rig.run(0.1).any()
    rig.call.press_to_talk()
    assert rig.run(0.1).any() and rig.call.state is State.RECORDING
    rig.call.press_to_talk()
    assert rig.kinds[-3:] == ["input_audio_buffer.clear", "input_audio_buffer.commit", "response.create"]
    assert not rig.run(0.1)[100:].any()


def test_leaving_push_to_talk_does_not_unmute(rig):
    rig.call.toggle_mute()
    rig.call.toggle_push_to_talk()
    rig.call.toggle_push_to_talk()
    assert not rig.run(0.1).any()


def test_a_partial_transcript_settles_into_the_final_one(rig):
    rig.event("input_audio_buffer.speech_started", "u")
    rig.event("antiphon.partial", "u", text="What is the cap", stable="What is")
    assert [entry.parts for entry in rig.entries] == [("What is", " the cap")]
    assert not list(lines_of(rig.entries[0]))
    rig.event(f"{TRANSCRIPTION}.completed", "u", transcript="What is the capital?")
    assert [list(lines_of(entry)) for entry in rig.entries] == [["You: What is the capital?"]]


def test_the_caption_of_a_sound_with_no_words_goes_away(rig):
    rig.event("antiphon.partial", "u", text="Hm", stable="")
    rig.event("antiphon.trace", trace={"outcome": "empty", "stages": {}})
    assert not rig.entries


def test_a_cut_reply_keeps_its_heard_and_unheard_words_apart_and_gets_its_stages(rig):
    rig.begin_reply(" One two three.")
    rig.event("antiphon.heard", text="One")
    assert rig.entries[0].parts == ("One", " two three.")
    rig.event("input_audio_buffer.speech_started", "u")
    rig.event("antiphon.flush")
    rig.event("response.output_audio_transcript.done", transcript="One two")
    rig.event("response.done")
    rig.event("antiphon.trace", trace={"stages": {"endpoint": 250.2, "teleport": 50}})
    assert rig.entries[0].parts == ("One two", " three.")
    assert list(lines_of(rig.entries[0])) == [
        "Antiphon: One two [interrupted]",
        "First audio: 300 ms (endpoint 250, teleport 50)",
    ]
    assert rig.call.state is State.HEARING


def test_no_control_character_gets_through(rig):
    nasty = "a\x1b[2Jb\x9b1m\r\nc\x07\u202ed\ud800"
    rig.begin_reply(nasty)
    rig.event("antiphon.partial", "u", text=nasty, stable="")
    rig.event("antiphon.trace", trace={"stages": {nasty: 1}})
    rig.event("error", error={"code": "engine_failed", "message": nasty})
    rig.call.say(nasty)
    assert len(rig.entries) == 4
    assert all(text.isprintable() for e in rig.entries for text in (e.text, *dict(e.stages)))


def test_a_long_call_keeps_only_its_latest_entries(rig):
    for number in range(KEPT_ENTRIES + 5):
        rig.call.say(str(number))
    assert [rig.entries[0].text, len(rig.entries)] == ["5", KEPT_ENTRIES]
