import io
import os
import random
import threading

import av
import numpy as np
import pytest

from antiphon.audio import files
from antiphon.audio.files import read_audio, read_speech
from antiphon.audio.pcm import level_db, to_wav
from antiphon.errors import AudioError

RATE = 16_000
WAV_CODECS = ["u8", "s16le", "s24le", "s32le", "f32le", "f64le", "mulaw", "alaw"]
FORMATS = [
    ("wav", "pcm_s16le"),
    ("flac", "flac"),
    ("mp3", "libmp3lame"),
    ("ogg", "libopus"),
    ("webm", "libopus"),
    ("ipod", "aac"),
    ("aiff", "pcm_s16be"),
]


class Pipe(io.BytesIO):
    """A destination where the writer cannot go back to fill in the length."""

    def seekable(self):
        return False


def tone(rate=48_000, seconds=2, amplitude=0.3):
    return (amplitude * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)).astype(np.float32)


def encode(*channels, container="wav", codec="pcm_f32le", rate=48_000, streamed=False):
    buffer = Pipe() if streamed else io.BytesIO()
    layout = {1: "mono", 2: "stereo", 8: "7.1"}[len(channels)]
    with av.open(buffer, "w", format=container) as output:
        stream = output.add_stream(codec, rate=rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.stack(channels, axis=1).reshape(1, -1), "flt", layout)
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(data, name="recording"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


def assert_is_the_tone(samples):
    assert samples.dtype == np.float32
    assert len(samples) / RATE == pytest.approx(2, abs=0.1)
    assert np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples) == pytest.approx(440, abs=2)
    assert level_db(samples) == pytest.approx(level_db(tone()), abs=1)


def assert_refused(path, reason, read=read_audio):
    with pytest.raises(AudioError, match=reason) as refusal:
        read(path, RATE)
    assert str(path) in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(("container", "codec"), FORMATS + [("wav", f"pcm_{name}") for name in WAV_CODECS])
@pytest.mark.parametrize("channels", [1, 2])
def test_reads_every_common_format(saved, container, codec, channels):
    data = encode(*[tone()] * channels, container=container, codec=codec)
    assert_is_the_tone(read_audio(saved(data), RATE))


@pytest.mark.parametrize("rate", [8000, 11_025, 16_000, 44_100, 192_000])
def test_reads_any_rate(saved, rate):
    assert_is_the_tone(read_audio(saved(encode(tone(rate), rate=rate)), RATE))


@pytest.mark.parametrize("gains", [(1, 0), (0, 1), (1, -1), (0, 0, 1, 0, 0, 0, 0, 0)])
def test_sound_on_one_channel_or_in_opposite_phase_keeps_its_level(saved, gains):
    assert_is_the_tone(read_audio(saved(encode(*(tone() * gain for gain in gains))), RATE))


def test_a_speaker_on_each_channel_is_heard(saved):
    loud, soft = np.pad(tone(), (0, 96_000)), np.pad(tone() / 5, (96_000, 0))
    assert level_db(read_audio(saved(encode(loud, soft)), RATE)[2 * RATE :]) > -40


@pytest.mark.parametrize(("container", "codec"), FORMATS[:5])
def test_reads_a_stream_whose_header_has_no_length(saved, container, codec):
    data = encode(tone(), container=container, codec=codec, streamed=True)
    assert_is_the_tone(read_audio(saved(data), RATE))


@pytest.mark.parametrize("length", [0, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_reads_a_wav_with_a_placeholder_length(saved, length):
    data = bytearray(to_wav(tone(), 48_000))
    data[4:8] = data[40:44] = length.to_bytes(4, "little")
    assert_is_the_tone(read_audio(saved(data), RATE))


@pytest.mark.parametrize(("container", "codec"), FORMATS[:4])
def test_a_trailing_tag_is_not_damage(saved, container, codec):
    data = encode(tone(), container=container, codec=codec) + b"TAG" + bytes(125)
    assert_is_the_tone(read_audio(saved(data), RATE))


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids most of these names")
@pytest.mark.parametrize("name", ["concat:a|b", "data:x.wav", "-", "take %03d.png", "录音 1.mp3", "a.m3u8"])
def test_a_name_is_only_a_name(saved, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert_is_the_tone(read_audio(saved(encode(tone()), name).relative_to(tmp_path), RATE))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_reads_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[encode(tone())], daemon=True).start()
    assert_is_the_tone(read_audio(pipe, RATE))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile other.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_opens_no_other_file(saved, name, text):
    saved(encode(tone(), container="mp3", codec="libmp3lame"), "other.mp3")
    assert_refused(saved(text.encode(), name), "not audio")


@pytest.mark.parametrize(("container", "codec"), FORMATS)
@pytest.mark.parametrize("kept", [0.002, 0.3, 0.8])
def test_a_cut_off_file_is_refused(saved, container, codec, kept):
    data = encode(tone(), container=container, codec=codec)
    assert_refused(saved(data[: int(len(data) * kept)]), "cut off")


def test_what_is_no_recording_is_refused_by_name(saved, tmp_path):
    assert_refused(tmp_path / "missing.wav", "does not exist")
    assert_refused(tmp_path, "is a folder")
    assert_refused(saved(b""), "is empty")
    assert_refused(saved(to_wav(tone(seconds=0), RATE)), "is empty")
    for name in ("notes.wav", "notes.mp3", "notes.flac", "notes.txt"):
        assert_refused(saved(b"Dear diary,\n" * 500, name), "not audio")


def test_a_name_with_a_line_break_is_refused_in_one_line(tmp_path):
    with pytest.raises(AudioError, match=r"two\\nlines"):
        read_audio(tmp_path / "two\nlines", RATE)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_samples_that_are_not_numbers_are_refused(saved, value):
    samples = tone()
    samples[1000] = value
    assert_refused(saved(encode(samples)), "not numbers")


def test_a_recording_over_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(files, "LONGEST_MINUTES", 1)
    assert_refused(saved(to_wav(tone(8000, seconds=61), 8000)), "longer than 1 minutes")


@pytest.mark.parametrize(("container", "codec"), FORMATS)
def test_random_damage_is_read_or_refused(saved, container, codec):
    generator = random.Random(1)
    whole = encode(tone(seconds=0.3), container=container, codec=codec)
    for _ in range(40):
        data = bytearray(whole)
        for _ in range(4):
            data[generator.randrange(generator.choice([80, len(data)]))] = generator.randrange(256)
        try:
            assert np.isfinite(read_audio(saved(data), RATE)).all()
        except AudioError as error:
            assert "recording" in str(error)


@pytest.mark.parametrize("offset", [0, 0.1])
def test_silence_is_audio_but_not_speech(saved, offset):
    path = saved(encode(tone(RATE, amplitude=0) + offset, rate=RATE))
    assert len(read_audio(path, RATE)) == 2 * RATE
    assert_refused(path, "is silent", read_speech)


@pytest.mark.parametrize("amplitude", [0.0003, 0.01])
def test_quiet_speech_is_raised_even_beside_a_click(saved, amplitude):
    samples = tone(amplitude=amplitude)
    samples[-100] = 1
    assert level_db(read_speech(saved(encode(samples)), RATE)[:RATE]) == pytest.approx(-20, abs=1)


def test_speech_at_a_normal_level_is_left_alone(saved):
    assert_is_the_tone(read_speech(saved(encode(tone())), RATE))


def test_floats_on_an_integer_scale_are_not_clipped(saved):
    samples = read_speech(saved(encode(tone(amplitude=20_000))), RATE)
    assert level_db(samples) == pytest.approx(-3, abs=0.5)
