"""The parsers that are our own, on input from Hypothesis. Set TEST_FUZZ=20000 for a longer, unseeded run."""

import asyncio
import io
import json
import os
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rich.console import Console

from antiphon.audio.files import decode_blocks
from antiphon.audio.pcm import to_wav
from antiphon.engines.llm.tool_markup import CallReader
from antiphon.engines.remote.chat_stream import frames
from antiphon.engines.remote.pcm_stream import NotPcmError, PcmStream
from antiphon.errors import AntiphonError, AudioError
from antiphon.speak.text import Chunker
from antiphon_app.report.reading import parse
from antiphon_app.report.turns import as_turn
from antiphon_app.report.waterfall import waterfall
from antiphon_app.transports.realtime.client_events import EVENTS
from tests.support.caller import settings_with
from tests.support.virtual_time import VirtualTimeLoop
from tests.support.voices import hum
from tests.support.wire import wire_call

EXAMPLES = int(os.environ.get("TEST_FUZZ", 0))
WAV = to_wav(hum(0.02), 16_000)
TRACE = json.loads((Path(__file__).parents[1] / "traces/sample.jsonl").read_text().splitlines()[0])
WORDS = """type session response item item_id audio input output format content text role user system call_id
name arguments tools parameters instructions metadata conversation none audio/pcmu input_text input_audio
function_call function_call_output turn_detection max_output_tokens inf audio_end_ms content_index played_ms
AAAA id""".split()  # noqa: SIM905
MARKUP = [
    *'*_`#[]()<>{}"\\:,.!- \n1é😀',
    "```",
    "<think>",
    "</think>",
    "<tool_call>",
    '{"name": "a"',
    "http://",
    "word ",
]


def fuzz(examples=150):
    return settings(
        max_examples=EXAMPLES or examples,
        derandomize=not EXAMPLES,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


words = st.sampled_from(WORDS)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=10,
)
cuts = st.lists(st.integers(0, 800), max_size=8)
edits = st.lists(st.tuples(st.integers(0, 60), st.binary(max_size=4)), max_size=3)


def pieces(whole, at):
    return [
        whole[start:end]
        for start, end in pairwise([0, *sorted(n % (len(whole) + 1) for n in at), len(whole)])
    ]


def edited(data, changes):
    for at, new in changes:
        data = data[:at] + new + data[at + len(new) :]
    return data


@fuzz(40)
@given(
    st.lists(
        st.tuples(st.sampled_from(list(EVENTS)), st.dictionaries(words, values, max_size=3)), max_size=30
    )
)
def test_no_events_end_a_call(events):
    async def call():
        async with wire_call() as client:
            for kind, fields in events:
                await client.send_raw(json.dumps(fields | {"type": kind}))
            assert (await client.update(instructions="Go on."))["instructions"] == "Go on."

    with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
        runner.run(asyncio.wait_for(call(), 600))


@fuzz()
@given(
    st.lists(st.sampled_from([b"data:", b"error:", b" ", b"\r", b"\n", b"{", b"}", b"\xc3", b"\xa9", b":"])),
    cuts,
)
def test_server_sent_events_do_not_depend_on_how_they_are_cut(parts, at):
    async def read(arriving):
        async def stream():
            for piece in arriving:
                yield piece

        return [payload async for payload in frames(stream(), None)]

    data = b"".join(parts)
    assert asyncio.run(read(pieces(data, at))) == asyncio.run(read([data]))


@fuzz()
@given(edits, cuts)
def test_a_speech_stream_gives_real_samples_or_is_refused(changes, at):
    stream = PcmStream({})
    with suppress(NotPcmError):
        assert all(
            np.abs(stream.push(piece)).max(initial=0) <= 1 for piece in pieces(edited(WAV, changes), at)
        )


@fuzz()
@given(edits, st.integers(0, len(WAV)))
def test_a_file_gives_real_samples_or_is_refused(changes, cut_off):
    with suppress(AudioError):
        assert all(
            np.isfinite(block).all()
            for block in decode_blocks(edited(WAV, changes)[: len(WAV) - cut_off // 2], 16_000)
        )


@fuzz()
@given(st.lists(st.sampled_from(MARKUP), max_size=60).map("".join), cuts)
def test_any_markup_becomes_chunks_with_something_to_say(text, at):
    reader, chunker = CallReader(), Chunker.for_settings(settings_with())
    read = [*(part for piece in pieces(text, at) for part in reader.read(piece)), *reader.finish()]
    chunks = [
        *(chunk for part in read if isinstance(part, str) for chunk in chunker.push(part)),
        *chunker.finish(),
    ]
    assert all(any(map(str.isalnum, chunk.spoken)) for chunk in chunks)


@fuzz()
@given(
    st.dictionaries(st.sampled_from(list(TRACE)), values, max_size=3),
    st.dictionaries(st.sampled_from(["name", "start_ms", "end_ms", "notes"]), values),
)
def test_a_trace_is_drawn_or_skipped(fields, of_a_span):
    line = json.dumps(TRACE | {"spans": [*TRACE["spans"], TRACE["spans"][-1] | of_a_span]} | fields).encode()
    warnings, console = [], Console(file=io.StringIO(), width=100)
    with suppress(AntiphonError):  # a newer version
        if record := parse(line, Path("a.jsonl"), 1, warnings.append):
            console.print(*waterfall(as_turn(record), {}, console))
        assert bool(warnings) != bool(console.file.getvalue()) and "\x1b" not in console.file.getvalue()
