"""`antiphon cluster` on a real Ray, with real models, and a call that outlives a replica."""

import asyncio
import ipaddress
import os
import re
import subprocess
import sys
import time
from contextlib import aclosing, contextmanager, suppress
from pathlib import Path

import aiohttp
import numpy as np
import pytest

from antiphon.audio.pcm import LISTEN_RATE
from antiphon.audio.resample import resample
from antiphon.config import load_settings
from antiphon.engines.loader import OwnEngines, open_engines
from antiphon.engines.runtime.store import ModelStore
from antiphon.engines.specs import fetch_model
from antiphon.errors import EngineError
from tests.support.caller import call
from tests.support.fakes import FakeLlm

pytestmark = pytest.mark.models

KEY = "sesame"
MODEL = "asr.model=openai/whisper-tiny"
PATIENCE_S = 240
QUESTION = "What time does the train leave?"
LONG = "The morning train leaves from the second platform, and it stops at every station on the way. " * 40


@contextmanager
def cluster(folder):
    ray = pytest.importorskip("ray", reason="needs the `cluster` extra")
    import psutil  # Ray carries it

    # Or the cluster would keep its connection to the hub, and the test expects none that leave this machine.
    for stage in ("asr", "tts"):
        fetch_model(stage, load_settings(overrides=[MODEL], environ={}), ModelStore())
    environment = dict(os.environ)
    if not Path(ray.__cached__).exists():  # or each of a dozen processes would compile all of Ray
        environment |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    options = f"--port 0 --cpus 0.5 --max-replicas 1 --set server.api_key={KEY} --set {MODEL}"
    for attempt in range(2):  # Ray gives its own agent a fixed 15 s, which a busy machine can miss
        log = folder / f"cluster-{attempt}.log"
        with log.open("w") as file:
            command = [sys.executable, "-m", "antiphon_app", "cluster", *options.split()]
            process = subprocess.Popen(command, env=environment, stdout=file, stderr=file)
        try:
            if base_url := _once_ready(process, log):
                yield psutil.Process(process.pid), base_url
                family = psutil.Process(process.pid).children(recursive=True)
                process.terminate()
                assert process.wait(PATIENCE_S) == 0, log.read_text()
                assert not [child for child in psutil.wait_procs(family, 30)[1] if child.status() != "zombie"]
                assert KEY not in log.read_text()
                return
        finally:
            process.kill()  # Ray's processes end with their parent
            process.wait()
        if "Ray did not start" not in log.read_text():
            break
    pytest.fail(log.read_text())


def _once_ready(process, log):
    give_up_at = time.monotonic() + PATIENCE_S
    while process.poll() is None and time.monotonic() < give_up_at:
        if found := re.search(r"base_url='([^']+)'", log.read_text()):
            return found[1]
        time.sleep(0.2)
    return None


def family_of(process, look):
    from psutil import NoSuchProcess

    found = []
    for member in (process, *process.children(recursive=True)):
        with suppress(NoSuchProcess):
            found += look(member)
    return found


def voice_replica(process):
    (replica,) = family_of(process, lambda p: [p] if "ServeReplica:tts" in "".join(p.cmdline()) else [])
    return replica


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def gateway(base_url):
    each = ["engine=openai", f"base_url={base_url}", f"api_key={KEY}", f"timeout_s={PATIENCE_S}"]
    given = [f"{stage}.{line}" for stage in ("asr", "tts") for line in each]
    given += [f"faults.{stage}_deadline_s={PATIENCE_S}" for stage in ("asr", "tts")]
    return open_engines(
        load_settings(overrides=[*given, "turn.model="], environ={}), OwnEngines(llm=FakeLlm())
    )


def is_the_question(text):
    """Roughly: the voice has its randomness, and the recogniser is the smallest."""
    return len(set(text.lower().split()) & set(QUESTION.lower().split())) >= 3


async def voiced(tts, text):
    return np.concatenate([speech.samples async for speech in tts.stream(text)])


async def test_a_gateway_uses_the_cluster_and_a_call_outlives_a_replica(tmp_path):
    with cluster(tmp_path) as (process, base_url):
        async with aiohttp.ClientSession() as stranger:
            for route in ("speech", "transcriptions"):
                async with stranger.post(f"{base_url}/audio/{route}", json={"input": "Hello"}) as response:
                    assert response.status == 401

        sockets = family_of(process, lambda member: member.net_connections())
        assert sockets and [one for one in sockets if not is_loopback(one.laddr.ip)] == []
        assert not family_of(process, lambda member: [a for a in member.cmdline() if "dashboard.py" in a])

        async with gateway(base_url) as engines:
            question = await voiced(engines.tts, QUESTION)
            heard = await engines.asr.transcribe(resample(question, 24_000, LISTEN_RATE))
            assert is_the_question(heard.text)

            # More than the replica admits at once: each must have given its place up when it was dropped.
            for _ in range(3):
                await asyncio.gather(*(_hear_only_the_start(engines.tts) for _ in range(12)))

            llm = FakeLlm(LONG, "At noon.", first_token=0, per_token=0)
            async with call(asr=engines.asr, llm=llm, tts=engines.tts) as caller:
                caller.type("Tell me about the train.")
                await caller.hear_reply_for(0.5)
                async with aclosing(engines.tts.stream(LONG)) as cut_short:
                    await anext(cut_short)
                    (dead := voice_replica(process)).kill()
                    with pytest.raises(EngineError):  # and not a quiet end, which would lose words
                        _ = [speech async for speech in cut_short]
                await voiced(engines.tts, "Is anybody there?")
                assert voice_replica(process) != dead
                if caller.session.replying:
                    caller.session.cancel()
                await caller.settle()
                await caller.play(question)
                await caller.settle()
            assert is_the_question(caller.traces[-1]["transcript"])
            assert (caller.outcomes[-1], caller.traces[-1]["reply"]) == ("completed", "At noon.")


async def _hear_only_the_start(tts):
    async with aclosing(tts.stream(LONG)) as stream:
        await anext(stream)
