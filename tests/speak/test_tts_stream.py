import asyncio
import itertools
import random
import tracemalloc
from contextlib import aclosing

import numpy as np
import pytest

from antiphon.audio.pcm import CALL_RATE, silence
from antiphon.engines.runtime.job import Voicing
from antiphon.errors import EngineError, RequestError
from antiphon.speak.synthesis.pace import Pace
from antiphon.speak.text.presets import ASSISTANT, PRESETS, chunks_of_about
from antiphon.speak.tts_stream import Caption
from tests.speak.voices import ScriptedVoice, hear, length_s, stream_of, tone

pytestmark = pytest.mark.virtual

LONG = (
    "When the page has loaded, pick the account tab in the bar at the top of the window and wait for it. "
    + "The form that opens asks for your name and for the dates on which you will be away from the office, "
    "and it sends them to your manager for approval within two days. " * 4
).strip()
NUMBERED = " ".join(f"This is line {n}." for n in range(1, 21))


def number_in(text):
    return int(text.split()[-1].rstrip("."))


@pytest.mark.parametrize("seed", range(8))
async def test_chunks_that_finish_out_of_order_play_in_order(seed):
    rng = random.Random(seed)

    def script(text):
        piece = np.full(CALL_RATE // 2, number_in(text) / 50, "f4")
        return [rng.uniform(0, 0.3), piece, rng.uniform(0, 0.5), piece]

    voice = ScriptedVoice(script, chunks_at_once=3)
    heard = await hear(stream_of(NUMBERED, voice))
    assert voice.most_running == 3
    assert voice.finished != voice.texts
    assert voice.contexts == ["", *voice.texts[:-1]]
    assert [(cue.chunk, cue.start_ms, cue.end_ms) for cue in heard.cues] == [
        (n, n * 1000, n * 1000 + 1000) for n in range(20)
    ]
    assert np.allclose(heard.audio[CALL_RATE // 2 :: CALL_RATE] * 50, range(1, 21))


async def test_the_first_chunk_has_the_voice_to_itself():
    voice = ScriptedVoice(lambda text: [0.2, tone(1), 0.5, tone(1)], chunks_at_once=4)
    hearing = asyncio.create_task(hear(stream_of(NUMBERED, voice)))
    await asyncio.sleep(0.19)
    assert voice.running == 1
    await asyncio.sleep(0.02)
    assert voice.running == 4
    assert (await hearing).figures.first_packet_ms == 200


async def test_a_failed_chunk_lets_earlier_ones_finish_and_stops_later_ones():
    steps = {2: [3, tone(1)], 3: [EngineError("no")]}
    voice = ScriptedVoice(lambda text: steps.get(number_in(text), [0.1, tone(1)]), chunks_at_once=3)
    tts_stream = stream_of(NUMBERED, voice)
    with pytest.raises(EngineError):
        await hear(tts_stream)
    assert (tts_stream.figures.chunks, tts_stream.figures.audio_ms, voice.running) == (2, 2000, 0)


@pytest.mark.parametrize("share_of_real_time", [0.4, 0.6, 0.75])
async def test_chunks_grow_with_the_buffer_so_that_a_slow_voice_leaves_no_hole(share_of_real_time):
    voice = ScriptedVoice(lambda text: [share_of_real_time * length_s(text), tone(length_s(text))])
    fixed = await hear(stream_of(LONG, voice, ASSISTANT._replace(adapts=False)))
    adapted = await hear(stream_of(LONG, voice))
    assert fixed.figures.underruns and not adapted.figures.underruns
    assert adapted.figures.first_packet_ms == fixed.figures.first_packet_ms
    assert max(adapted.sizes) >= 2 * adapted.sizes[1]
    assert "".join(cue.text for cue in adapted.cues) == LONG


@pytest.mark.parametrize(
    "script",
    [
        lambda text: [0.18, tone(length_s(text))],
        lambda text: [0.05, *[tone(0.3), 0.2] * len(text.split())],
        lambda text: [2 * length_s(text), tone(length_s(text))],
    ],
    ids=["quick", "streaming", "slower than speech"],
)
async def test_sentences_stay_whole_where_cutting_them_would_not_help(script):
    fixed = await hear(stream_of(LONG, ScriptedVoice(script), ASSISTANT._replace(adapts=False)))
    assert (await hear(stream_of(LONG, ScriptedVoice(script)))).sizes == fixed.sizes


async def test_a_slow_writer_costs_shorter_chunks_and_no_hole():
    tts_stream = stream_of("", ScriptedVoice(), more=True)
    hearing = asyncio.create_task(hear(tts_stream))
    for word in ["Yes", "it", "is.", *LONG.split()[5:]]:
        tts_stream.text_stream.write(f"{word} ", more=True)
        await asyncio.sleep(0.12)
    tts_stream.text_stream.write("", more=False)
    heard = await hearing
    assert heard.figures.underruns == 0
    assert min(heard.sizes[1:-1]) >= 4


async def test_presets_differ_in_size_and_lose_nothing():
    presets = PRESETS | {"twelve": chunks_of_about(12)}
    heard = {name: await hear(stream_of(LONG, ScriptedVoice(), preset)) for name, preset in presets.items()}
    assert {"".join(cue.text for cue in each.cues) for each in heard.values()} == {LONG}
    assert heard["assistant"].sizes[0] < heard["interpretation"].sizes[0] < heard["audiobook"].sizes[0]
    assert all(cue.text[-1] in ",." for cue in heard["subtitles"].cues)
    assert all(4 <= size <= 14 for size in heard["twelve"].sizes[:-1])


async def test_a_heading_stands_alone_and_wrapped_lines_are_joined():
    text = "Chapter One\nIt was late in the day when the last of the boats came\nback to the bay. All slept."
    heard = await hear(stream_of(text, ScriptedVoice(), PRESETS["audiobook"]))
    assert heard.sizes == [2, 19]


async def test_joins_do_not_click():
    voice = ScriptedVoice(lambda text: [tone(1.0003, level=0.8)])
    heard = await hear(stream_of(LONG, voice))
    assert np.abs(np.diff([0, *heard.audio, 0])).max() < 1.2 * np.abs(np.diff(tone(1, level=0.8))).max()


async def test_leading_silence_stays_only_as_a_pause():
    voice = ScriptedVoice(lambda text: [silence(9000), silence(3000), tone(1)])
    heard = await hear(stream_of("Open the staff portal, and pick your dates there. Then send it.", voice))
    assert [cue.end_ms - cue.start_ms for cue in heard.cues] == pytest.approx([1000, 1120, 1250], abs=4)


async def test_a_very_quiet_voice_is_not_trimmed_away():
    heard = await hear(stream_of("Hush now.", ScriptedVoice(lambda text: [tone(0.7, level=0.001)] * 5)))
    assert heard.figures.audio_ms == 3500


async def test_the_cap_on_a_chunk_grows_with_its_text_and_with_slow_speech():
    voice = ScriptedVoice(lambda text: itertools.cycle([tone(0.5), 0.01]))

    async def capped_ms(text, **options):
        figures = (await hear(stream_of(text, voice, **options))).figures
        assert figures.capped_chunks == figures.chunks == 1
        return figures.audio_ms

    usual = await capped_ms("Hello there.")
    assert await capped_ms("Hi.") < usual < await capped_ms("88888888888.")
    assert await capped_ms("Hello there.", pace=Pace(0.5), voicing=Voicing(speed=0.5)) == 4 * usual


async def test_a_listener_who_stops_taking_stops_the_voice_and_closing_frees_it():
    voice = ScriptedVoice(chunks_at_once=2)
    async with aclosing(stream_of(NUMBERED * 50, voice).stream()) as stream:
        await anext(stream)
        await asyncio.sleep(100)
        assert sum(map(length_s, voice.texts)) < 30
    assert voice.running == 0
    assert len(asyncio.all_tasks()) == 1


async def test_a_chapter_takes_no_more_memory_than_its_opening():
    class Forgetful:
        capabilities = ScriptedVoice().capabilities

        async def stream(self, text, context=""):
            async for speech in ScriptedVoice().stream(text):
                yield speech

    sizes = []
    tracemalloc.start()
    try:
        async for item in stream_of("It is so. " * 200, Forgetful()).stream():
            if isinstance(item, Caption) and item.chunk in (30, 180):
                sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 30_000


@pytest.mark.parametrize("text", ["", " \n", "... 😀", "<think>hm</think>", "*sighs*"])
async def test_wordless_text_is_refused(text):
    with pytest.raises(RequestError, match="no words"):
        await hear(stream_of(text, ScriptedVoice()))


async def test_a_text_that_is_never_ended_is_spoken_and_then_times_out():
    voice = ScriptedVoice()
    with pytest.raises(RequestError, match="No text came"):
        await hear(stream_of("It is not over", voice, more=True))
    assert " ".join(voice.texts) == "It is not over"
