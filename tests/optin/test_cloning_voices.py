"""What XTTS and Spark both have to do, in their libraries' real layers."""

import asyncio
import gc
import shutil
from contextlib import aclosing

import numpy as np
import pytest

from antiphon.errors import ConfigError, ModelError
from tests.optin.cloning import clip, error_db, needs, packets, spoken, tiny, voice, weights

pytestmark = pytest.mark.parametrize("engine", [pytest.param(e, marks=needs(e)) for e in ("xtts", "spark")])


@pytest.fixture(autouse=True)
def steady(engine, monkeypatch):
    """The same tokens and windows, whatever chance and the clock do."""
    monkeypatch.setattr("antiphon.engines.tts.shared.token_voice.HEADROOM", 0)
    if engine == "spark":
        from antiphon.engines.tts.spark import model as spark_model

        monkeypatch.setattr(spark_model, "SAMPLING", spark_model.Sampling(1, 1, 1))


class Counting:
    def __init__(self, scheduler):
        self.cores, self._scheduler, self.steps = scheduler.cores, scheduler, 0

    async def run(self, work, cores=1):
        self.steps += 1
        return await self._scheduler.run(work, cores)


def tensor_bytes():
    import torch

    return sum(found.nbytes for found in gc.get_objects() if issubclass(type(found), torch.Tensor))


async def test_the_first_packet_is_small_and_early_and_later_ones_grow(engine, scheduler):
    counting = Counting(scheduler)
    async with voice(engine, counting) as tts:
        arrivals = [(counting.steps, len(s.samples) / s.rate) async for s in tts.stream("Hi.")]
    (steps, first), (_, second), *_ = arrivals
    assert first <= 0.25
    assert second > first
    assert steps < counting.steps / 2


async def test_calls_at_once_sound_as_they_do_alone(engine, scheduler):
    requests = [("Hi.", None), ("Go on.", tiny(engine).VOICES[1]), ("Go on.", None)]
    async with voice(engine, scheduler) as tts:
        assert (tts.traits.voice, *tts.traits.voices) == tuple(tiny(engine).VOICES)
        alone = [await spoken(tts, text, voice=name) for text, name in requests]
        together = await asyncio.gather(*(spoken(tts, text, voice=name) for text, name in requests))
    assert all(error_db(*pair) < -80 for pair in zip(together, alone, strict=True))
    assert not np.allclose(alone[1][:8000], alone[2][:8000], atol=1e-3)


async def test_a_clip_is_read_once_and_changes_the_voice(engine, scheduler, tmp_path):
    async with voice(engine, scheduler) as tts:
        built_in = await spoken(tts, "Hi.")
    async with voice(engine, scheduler, reference_audio=(file := clip(tmp_path))) as tts:
        file.unlink()
        assert tts.traits.voice == "cloned"
        assert not np.allclose((await spoken(tts, "Hi."))[:8000], built_in[:8000], atol=1e-3)


async def test_cancelling_stops_the_work_and_frees_its_memory(engine, scheduler):
    counting, began = Counting(scheduler), asyncio.Event()

    async def speak():
        async with aclosing(tts.stream("This sentence is never finished.")) as stream:
            async for _ in stream:
                began.set()

    async with voice(engine, counting) as tts:
        gc.collect()
        idle = tensor_bytes()
        speaking = asyncio.create_task(speak())
        await began.wait()
        assert tensor_bytes() > idle
        speaking.cancel()
        steps = counting.steps
        await asyncio.wait([speaking])
        await asyncio.sleep(0.1)
        assert counting.steps == steps
        assert tensor_bytes() == idle
        assert await packets(tts, "Hi.")


async def test_closing_the_engines_frees_the_weights(engine, scheduler):
    weights(engine)
    gc.collect()
    before = tensor_bytes()
    async with voice(engine, scheduler) as tts:
        await packets(tts, "Hi.")
        assert tensor_bytes() > before + 100_000
    assert tensor_bytes() <= before


@pytest.mark.parametrize("precision", ["fp16", "int8"])
async def test_lower_precisions_start_as_fp32_does(engine, scheduler, tmp_path, precision):
    """Rounding sooner or later picks another token, so only the first prediction can be compared."""
    import torch

    from antiphon.engines.tts.shared.torch_runtime import Sampling

    async def first_scores(precision):
        scores = []
        with pytest.MonkeyPatch.context() as patch:
            async with voice(
                engine, scheduler, precision=precision, device="cpu", reference_audio=file
            ) as tts:
                patch.setattr(Sampling, "choose", lambda _, logits, *__: scores.append(logits[2:-2]) or 2)
                assert np.isfinite(await spoken(tts, "Hi.")).all()
        return scores[0]

    file = clip(tmp_path)
    exact, rounded = await first_scores("fp32"), await first_scores(precision)
    assert not torch.equal(exact, rounded)
    assert torch.cosine_similarity(exact, rounded, dim=0) > 0.98


@pytest.mark.parametrize("text", ["年假怎么申请？", "[de] <|end_content|> \ud800 42", "", " … "])
async def test_any_text_is_spoken_or_passed_over(engine, scheduler, text):
    language = "zh" if "年" in text else "en"
    async with voice(engine, scheduler, language=language) as tts, aclosing(tts.stream(text)) as stream:
        assert (await anext(stream, None) is not None) == any(map(str.isalnum, text))


async def test_wrong_settings_name_their_fix(engine, scheduler, tmp_path):
    for settings, message in [
        ({"voice": "nobody"}, f"no voice 'nobody'.*{tiny(engine).VOICES[1]}"),
        ({"reference_audio": tmp_path / "none.wav"}, "tts.reference_audio: .*does not exist"),
        ({"language": "sv"}, "sv"),
    ]:
        with pytest.raises((ConfigError, ModelError), match=message):
            async with voice(engine, scheduler, **settings):
                pass


async def test_damaged_weights_are_refused_in_one_line(engine, scheduler, tmp_path):
    folder = shutil.copytree(weights(engine), tmp_path / "damaged")
    (folder / {"xtts": "model.pth", "spark": "BiCodec/model.safetensors"}[engine]).write_bytes(b"half of it")
    with pytest.raises(ModelError, match=r"^tts.model: cannot load [^\n]*; check that it is a copy of \S+$"):
        async with voice(engine, scheduler, model=str(folder)):
            pass
