"""Opens XTTS or Spark on random weights, to which no licence applies."""

import functools
import importlib
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from antiphon.audio import shaping
from antiphon.audio.pcm import to_wav
from antiphon.engines.loader import open_engine
from antiphon.engines.runtime.job import Job, Voicing, working_on
from antiphon.engines.runtime.opening import Resources
from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.tts.spark.engine import SPARK
from antiphon.engines.tts.xtts.engine import XTTS
from antiphon.settings import TtsSettings
from tests.support.voices import hum


def needs(engine):
    missing = not find_spec({"xtts": XTTS, "spark": SPARK}[engine].package)
    return pytest.mark.skipif(missing, reason=f"needs the {engine} extra: run tests/optin/voices.sh {engine}")


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory()


def tiny(engine):
    return importlib.import_module(f"tests.optin.tiny_{engine}")


@functools.cache
def weights(engine):
    (folder := Path(_scratch().name, engine)).mkdir(exist_ok=True)
    return tiny(engine).write(folder)


def clip(folder, seconds=3, rate=22050):
    (file := folder / f"{seconds}.wav").write_bytes(to_wav(hum(seconds, rate=rate), rate))
    return file


@asynccontextmanager
async def voice(engine, scheduler, **settings):
    settings = TtsSettings(
        **{"engine": engine, "model": str(weights(engine)), "accept_licence": True} | settings
    )
    async with AsyncExitStack() as stack:
        store = ModelStore(Path(_scratch().name, "store"))
        yield (await open_engine(settings, Resources(store, scheduler, stack))).engine


async def packets(tts, text, **voicing):
    """Without the closing pause."""
    with working_on(Job(voicing=Voicing(**voicing))):
        return [speech.samples async for speech in tts.stream(text)][:-1]


async def spoken(tts, text, **voicing):
    return np.concatenate(await packets(tts, text, **voicing))


def trimmed(whole, rate):
    return shaping.until_silence(shaping.from_onset(np.asarray(whole, np.float32), rate), rate)


def error_db(streamed, whole):
    """Against how much `whole` varies, since random weights give it an offset."""
    assert len(streamed) == len(whole)
    return 10 * np.log10(np.mean((streamed - whole) ** 2) / np.var(whole) + 1e-20)
