import pytest

from antiphon.audio.pcm import silence
from antiphon.engines.asr.guard import GuardedAsr
from antiphon.engines.protocols import Transcript
from antiphon.engines.runtime.job import Job, working_on


class Parrot:
    """Hears its prefix."""

    async def transcribe(self, audio, prefix=""):
        return Transcript(prefix, 0.7)


async def guarded(text, seconds):
    with working_on(Job()) as job:
        return await GuardedAsr(Parrot()).transcribe(silence(int(seconds * 16_000)), text), job.notes


@pytest.mark.parametrize(
    "text",
    ["thank you " * 75, "no," * 150, "a-" * 150, "ha" * 200, "谢谢" * 75, "ありがとう" * 30, "ขอบคุณ" * 75],
    ids=["words", "commas", "hyphens", "one word", "Chinese", "Japanese", "Thai"],
)
async def test_an_impossible_speaking_rate_is_rejected(text):
    heard, notes = await guarded(text, 2)
    assert heard.text == ""
    assert notes == {"rejected": "impossible speaking rate"}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("No, no, no.", 0.5),
        ("5 5 5 5 5 5 5", 2),
        ("Thank you.", 0.1),
        ("-5 degrees", 1),
        ("What is 2 * 3 * 4?", 2),
        ("Call (555) 010-0199.", 3),
        ("What is (2 + 3) times 4?", 3),
        ("could you please tell me what the weather will be like in Paris tomorrow", 1),
        ("请告诉我明天北京的天气怎么样", 1),
        ("พรุ่งนี้อากาศที่กรุงเทพจะเป็นอย่างไรบ้างครับ", 2),
        ("", 1),
    ],
)
async def test_what_a_person_could_say_is_kept(text, seconds):
    assert await guarded(text, seconds) == (Transcript(text, 0.7), {})


@pytest.mark.parametrize("text", ["[Music]", " (laughs) ", "*sighs*", "♪ ♪", "...", "（笑）", "- [BLANK_AU"])
async def test_wordless_output_is_rejected(text):
    heard, notes = await guarded(text, 2)
    assert heard.text == ""
    assert notes == {"rejected": "no words"}


@pytest.mark.parametrize("text", ["[Music] Turn it off.", "- Turn it (coughs) off.", ">> Turn it off. ♪"])
async def test_words_beside_a_sound_tag_are_kept(text):
    heard, _ = await guarded(text, 2)
    assert heard.text == "Turn it off."
